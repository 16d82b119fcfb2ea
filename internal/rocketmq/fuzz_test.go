package rocketmq

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// logEntry is a stored message whose only fields that are not zero are the given ones.
func logEntry(sysFlag uint32, body, topic, properties string) []byte {
	be := binary.BigEndian
	entry := be.AppendUint32(make([]byte, 36), sysFlag)
	entry = append(be.AppendUint32(append(entry, make([]byte, 44)...), uint32(len(body))), body...)
	entry = append(append(entry, byte(len(topic))), topic...)
	entry = append(be.AppendUint16(entry, uint16(len(properties))), properties...)
	be.PutUint32(entry, uint32(len(entry)))
	return entry
}

func FuzzDecodeResets(f *testing.F) {
	for _, body := range []string{
		`{"offsetTable":{{"brokerName":"a","queueId":0,"topic":"t"}:12,{"brokerName":"a","queueId":1,"topic":"t"}:0}}`,
		`{"offsetTable":[{"brokerName":"a","offset":12,"queueId":0,"topic":"t"},{"brokerName":"a","offset":0,"queueId":1,"topic":"t"}]}`,
	} {
		require.Equal(f, []offsetReset{{"a", "t", 0, 12}, {"a", "t", 1, 0}}, decodeResets([]byte(body)))
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, reset := range decodeResets(body) {
			require.GreaterOrEqual(t, reset.Offset, int64(0))
		}
	})
}

func FuzzDecodeRecords(f *testing.F) {
	plain := logEntry(0, "body", "%DLQ%group", "UNIQ_KEY\x01id\x02KEYS\x01a b\x02RETRY_TOPIC\x01orders\x02")
	records, err := decodeRecords(plain)
	require.NoError(f, err)
	require.Equal(f, "orders", records[0].message().Topic)
	f.Add(plain)
	f.Add(append(logEntry(flagCompressed, "x\x9c\x03\x00\x00\x00\x00\x01", "orders", ""), plain...))
	f.Add(logEntry(flagCompressed|uint32(codecLZ4)<<8, "\x04\x22\x4d\x18", "orders", ""))
	f.Add(logEntry(flagCompressed|uint32(codecZstd)<<8, "\x28\xb5\x2f\xfd", "orders", ""))
	f.Fuzz(func(t *testing.T, data []byte) {
		records, _ := decodeRecords(data)
		for _, r := range records {
			m := r.message()
			require.NotEmpty(t, m.ID)
			require.LessOrEqual(t, len(m.Body), MaxBodyBytes)
			if m.Damage != "" || r.sysFlag&flagCompressed == 0 {
				require.Equal(t, string(r.body), string(m.Body))
			}
		}
	})
}

func FuzzProperties(f *testing.F) {
	f.Add("a\x011\x02区域\x01华东\x02")
	f.Add("\x02\x01a\x01\x01\x02UNIQ_KEY\x011\x02UNIQ_KEY\x012")
	f.Fuzz(func(t *testing.T, text string) {
		properties := decodeProperties(text)
		if encoded, err := encodeProperties(properties); err != nil {
			require.ErrorIs(t, err, ErrInvalid)
		} else {
			require.Equal(t, properties, decodeProperties(encoded))
		}
	})
}

func FuzzParseNameServers(f *testing.F) {
	f.Add("a; http://b:9877,[::1]:1 a")
	f.Add(":;")
	f.Fuzz(func(t *testing.T, list string) {
		servers, err := ParseNameServers(list)
		if err != nil {
			return
		}
		again, err := ParseNameServers(strings.Join(servers, ";"))
		require.NoError(t, err)
		require.Equal(t, servers, again)
	})
}
