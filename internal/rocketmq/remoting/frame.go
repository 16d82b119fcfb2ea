package remoting

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

const (
	// protocolVersion is the one rocketmq-client-go announces; every broker since 4.x accepts it.
	protocolVersion = 317
	languageGo      = 9

	flagResponse = 1
	flagOneWay   = 2

	headerJSON   = 0
	headerBinary = 1

	maxFrameBytes = 128 << 20
)

// Fields are the named arguments of a request or a response.
type Fields map[string]string

// Command is a request or a response. Code names the operation in a request and the status in a response.
type Command struct {
	Code   int    `json:"code"`
	Remark string `json:"remark"`
	Fields Fields `json:"extFields"`
	Body   []byte `json:"-"`
}

type frame struct {
	Command
	ID   int32 `json:"opaque"`
	Flag int32 `json:"flag"`
}

// sign returns the fields with an ACL signature: an HMAC of the values in key order, then the body.
func (o Options) sign(c Command) Fields {
	fields := Fields{"AccessKey": o.AccessKey}
	if o.SecurityToken != "" {
		fields["SecurityToken"] = o.SecurityToken
	}
	maps.Copy(fields, c.Fields)
	mac := hmac.New(sha1.New, []byte(o.SecretKey))
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		mac.Write([]byte(fields[key]))
	}
	mac.Write(c.Body)
	fields["Signature"] = base64.StdEncoding.EncodeToString(mac.Sum(nil))
	return fields
}

func (f frame) encode() []byte {
	fieldBytes := 0
	for key, value := range f.Fields {
		fieldBytes += 2 + len(key) + 4 + len(value)
	}
	headerBytes := 21 + len(f.Remark) + fieldBytes

	be := binary.BigEndian
	b := make([]byte, 0, 8+headerBytes+len(f.Body))
	b = be.AppendUint32(b, uint32(4+headerBytes+len(f.Body)))
	b = be.AppendUint32(b, headerBinary<<24|uint32(headerBytes))
	b = append(be.AppendUint16(b, uint16(f.Code)), languageGo)
	b = be.AppendUint16(b, protocolVersion)
	b = be.AppendUint32(b, uint32(f.ID))
	b = be.AppendUint32(b, uint32(f.Flag))
	b = append(be.AppendUint32(b, uint32(len(f.Remark))), f.Remark...)
	b = be.AppendUint32(b, uint32(fieldBytes))
	for key, value := range f.Fields {
		b = append(be.AppendUint16(b, uint16(len(key))), key...)
		b = append(be.AppendUint32(b, uint32(len(value))), value...)
	}
	return append(b, f.Body...)
}

var errNotRocketMQ = errors.New("the reply is not in RocketMQ's remoting protocol; check the port")

// readFrame accepts both header encodings, because the server chooses per response.
func readFrame(r io.Reader) (frame, error) {
	var prefix [8]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return frame{}, err
	}
	size := int(binary.BigEndian.Uint32(prefix[:4])) - 4
	encoding := prefix[4]
	headerBytes := int(binary.BigEndian.Uint32(prefix[4:]) & 0xffffff)
	if size > maxFrameBytes || headerBytes > size || encoding > headerBinary {
		return frame{}, errNotRocketMQ
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return frame{}, err
	}

	var f frame
	var err error
	if encoding == headerJSON {
		err = json.Unmarshal(data[:headerBytes], &f)
	} else {
		err = f.decodeHeader(data[:headerBytes])
	}
	if err != nil {
		return frame{}, fmt.Errorf("%w: %w", errNotRocketMQ, err)
	}
	f.Body = data[headerBytes:]
	return f, nil
}

func (f *frame) decodeHeader(header []byte) error {
	r := NewReader(header)
	f.Code = int(int16(r.Int(2)))
	r.Bytes(3) // language and version
	f.ID = int32(r.Int(4))
	f.Flag = int32(r.Int(4))
	f.Remark = string(r.Sized(4))
	f.Fields = Fields{}
	fields := NewReader(r.Sized(4))
	for fields.More() {
		key := string(fields.Sized(2))
		f.Fields[key] = string(fields.Sized(4))
	}
	return errors.Join(r.Err(), fields.Err())
}
