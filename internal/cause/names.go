package cause

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
)

// withoutNames returns a JSON, XML or form body less its field names, which an error may repeat. Any other body,
// or a malformed one, is returned whole: a mistake here can only hide more.
func withoutNames(body []byte) []byte {
	switch trimmed := bytes.TrimSpace(body); {
	case json.Valid(trimmed):
		return jsonValues(trimmed)
	case bytes.HasPrefix(trimmed, []byte("<")):
		return xmlValues(trimmed)
	case bytes.Contains(trimmed, []byte("&")) && !bytes.ContainsFunc(trimmed, func(r rune) bool { return r <= ' ' }):
		return formValues(trimmed)
	}
	return body
}

// isFieldName is true of "amount", "order_id" and "skuCode". Other keys, as in {"Ada Obi": 3}, are taken for data.
func isFieldName(key []byte) bool {
	for _, b := range key {
		if !inWord(b) {
			return false
		}
	}
	return len(key) > 0 && (isLower(key[0]) || key[0] == '_')
}

// jsonValues needs valid JSON.
func jsonValues(body []byte) []byte {
	values := bytes.Clone(body)
	for i := 0; i < len(values); i++ {
		if values[i] != '"' {
			continue
		}
		start := i + 1
		for i = start; values[i] != '"'; i++ {
			if values[i] == '\\' {
				i++
			}
		}
		isKey := bytes.HasPrefix(bytes.TrimLeft(values[i+1:], " \t\r\n"), []byte(":"))
		if isKey && isFieldName(values[start:i]) {
			clear(values[start:i])
		}
	}
	return values
}

func xmlValues(body []byte) []byte {
	var values []byte
	decoder := xml.NewDecoder(bytes.NewReader(body))
	for depth := 0; ; {
		token, err := decoder.RawToken()
		if errors.Is(err, io.EOF) && depth == 0 {
			return values
		} else if err != nil {
			return body
		}
		switch token := token.(type) {
		case xml.StartElement:
			depth++
			for _, attribute := range token.Attr {
				values = append(append(values, 0), attribute.Value...)
			}
			values = append(values, 0)
		case xml.EndElement:
			depth--
			values = append(values, 0)
		case xml.CharData:
			values = append(values, token...)
		case xml.Comment:
			values = append(append(append(values, 0), token...), 0)
		case xml.ProcInst:
			values = append(append(values, token.Inst...), 0)
		case xml.Directive:
			values = append(append(values, token...), 0)
		}
	}
}

func formValues(body []byte) []byte {
	values := bytes.Clone(body)
	for field := range bytes.SplitSeq(values, []byte("&")) {
		name, _, found := bytes.Cut(field, []byte("="))
		if !found {
			return body
		}
		if isFieldName(name) {
			clear(name)
		}
	}
	return values
}
