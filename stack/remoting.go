package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
)

// Request codes of RocketMQ's remoting protocol.
const (
	updateConfigRequest = 25
	brokerConfigRequest = 26
	clusterInfoRequest  = 106
	createUserRequest   = 3001
	createACLRequest    = 3006
)

// remoting is how the stack speaks to its own RocketMQ servers.
type remoting struct {
	// tls is nil for plain TCP.
	tls *tls.Config
	// as signs the requests, if it is set.
	as credentials
}

type request struct {
	code   int
	fields map[string]string
	body   string
}

// signedFields adds an HMAC of the values, in the order of their names, and of the body.
func (c remoting) signedFields(r request) map[string]string {
	fields := map[string]string{}
	maps.Copy(fields, r.fields)
	if !c.as.isSet() {
		return fields
	}
	fields["AccessKey"] = c.as.accessKey
	mac := hmac.New(sha1.New, []byte(c.as.secretKey))
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		mac.Write([]byte(fields[name]))
	}
	mac.Write([]byte(r.body))
	fields["Signature"] = base64.StdEncoding.EncodeToString(mac.Sum(nil))
	return fields
}

// ask returns the reply's JSON header and body as they came.
func (c remoting) ask(ctx context.Context, addr string, r request) (string, error) {
	fields, err := json.Marshal(c.signedFields(r))
	if err != nil {
		return "", err
	}
	dial := new(net.Dialer).DialContext
	if c.tls != nil {
		dial = (&tls.Dialer{Config: c.tls}).DialContext
	}
	conn, err := dial(ctx, "tcp", addr)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	// A frame is its length, the header's length, the header and the body.
	header := fmt.Sprintf(`{"code":%d,"language":"GO","version":317,"opaque":1,"flag":0,"extFields":%s}`, r.code, fields)
	frame := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(r.body)))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(header)))
	if _, err := conn.Write(append(frame, header+r.body...)); err != nil {
		return "", err
	}
	var length uint32
	if err := binary.Read(conn, binary.BigEndian, &length); err != nil {
		return "", err
	}
	reply, err := io.ReadAll(io.LimitReader(conn, int64(length)))
	return string(reply), err
}
