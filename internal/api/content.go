package api

import "reflect"

// withholdContent clears, anywhere in an answer, the fields that are tagged as able to hold a message's content.
func withholdContent(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		withholdContent(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			withholdContent(v.Index(i))
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Tag.Get("content") == "true" {
				value.SetZero()
			} else if field.IsExported() {
				withholdContent(value)
			}
		}
	default:
	}
}
