package schema

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// field is a struct field as encoding/json sees it.
type field struct {
	reflect.StructField
	key      string
	rank     int // among fields with one key, the lowest wins
	optional bool
	quoted   bool
}

// jsonFields returns the fields of t that encoding/json decodes, in order.
func jsonFields(t reflect.Type) ([]field, error) {
	all, err := candidates([]reflect.Type{t}, false)
	var fields []field
	for i, f := range all {
		hides := func(other field) bool { return other.key == f.key && other.rank <= f.rank }
		if !slices.ContainsFunc(all[:i], hides) && !slices.ContainsFunc(all[i+1:], hides) {
			fields = append(fields, f)
		}
	}
	return fields, err
}

// candidates lists the fields of the last of a chain of embedded structs.
func candidates(chain []reflect.Type, optional bool) (fields []field, err error) {
	for sf := range chain[len(chain)-1].Fields() {
		tag := sf.Tag.Get("json")
		embedded := sf.Anonymous && pointee(sf.Type).Kind() == reflect.Struct
		if tag == "-" || !sf.IsExported() && !embedded {
			continue
		}
		options := strings.Split(tag, ",")
		key, options := options[0], options[1:]
		if strings.ContainsFunc(key, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r)
		}) {
			return nil, fmt.Errorf("field %s: encoding/json ignores the name %q; choose a plainer one", sf.Name, key)
		}
		byPointer := sf.Type.Kind() == reflect.Pointer
		if byPointer && !sf.IsExported() {
			return nil, fmt.Errorf("field %s: encoding/json cannot fill an embedded pointer to an unexported struct; embed it by value", sf.Name)
		}
		if embedded && key == "" {
			if inner := pointee(sf.Type); !slices.Contains(chain, inner) {
				promoted, err := candidates(append(chain, inner), optional || byPointer)
				if err != nil {
					return nil, err
				}
				fields = append(fields, promoted...)
			}
			continue
		}
		f := field{
			StructField: sf, key: key, rank: 2 * len(chain), quoted: slices.Contains(options, "string"),
			optional: optional || slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero"),
		}
		if key == "" {
			f.key, f.rank = sf.Name, f.rank+1
		}
		fields = append(fields, f)
	}
	return fields, nil
}
