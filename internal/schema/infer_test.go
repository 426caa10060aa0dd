package schema

import (
	"encoding/json"
	"fmt"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	infer "github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestForWritesTags(t *testing.T) {
	raw, err := For[*struct {
		Order  string   `json:"order" jsonschema:"The order's id" pattern:"^A\\d+$" maxLength:"9"`
		Cents  int64    `json:"cents" minimum:"1" maximum:"9007199254740993"`
		Reason *string  `json:"reason,omitempty" enum:"late, broken"`
		Notify []string `json:"notify,omitzero" maxItems:"2" format:"email"`
		Extra  any      `json:"extra,omitempty"`
		Note   any      `json:"note,omitempty" jsonschema:"Anything"`
	}]()
	require.NoError(t, err)
	assert.Equal(t, strings.Join([]string{
		`{"type":"object","properties":{`,
		`"order":{"type":"string","description":"The order's id","maxLength":9,"pattern":"^A\\d+$"},`,
		`"cents":{"type":"integer","maximum":9007199254740993,"minimum":1},`,
		`"reason":{"type":["string","null"],"enum":["late","broken",null]},`,
		`"notify":{"type":"array","items":{"type":"string","format":"email"},"maxItems":2},`,
		`"extra":{},"note":{"description":"Anything"}},"required":["order","cents"],"additionalProperties":false}`,
	}, ""), string(raw))
}

type (
	base struct {
		ID     int `json:"id,omitempty"`
		Hidden int `json:"shadowed"`
		Clash  int
	}
	Other struct {
		Clash int
		Via   bool `json:"via"`
	}
	Named struct{ X bool }
	chain struct {
		Next *chain `json:"next,omitempty"`
	}
	everything struct {
		base
		*Other
		Named    `json:"named,omitzero"`
		Shadowed string          `json:"shadowed,omitempty"`
		Skipped  int             `json:"-"`
		When     time.Time       `json:"when,omitzero"`
		Bytes    []byte          `json:"bytes,omitempty"`
		Counts   map[int]uint8   `json:"counts,omitempty"`
		Number   json.Number     `json:"number,omitempty"`
		Raw      json.RawMessage `json:"raw,omitempty"`
		Big      *big.Int        `json:"big,omitempty"`
		Addr     netip.Addr      `json:"addr,omitzero"`
		Wide     int64           `json:"wide,omitempty"`
		Unsigned uint64          `json:"unsigned,omitempty"`
		Quoted   int             `json:"quoted,omitempty,string"`
		Single   float32         `json:"single,omitempty"`
		Chain    chain           `json:"chain,omitzero"`
		Kids     []everything    `json:"kids,omitempty"`
	}
)

func TestForAgreesWithEncodingJSON(t *testing.T) {
	raw, err := For[everything]()
	require.NoError(t, err)
	s := mustCompile(t, string(raw))
	for member := range strings.FieldsSeq(`
		"id":1 "id":0.5 "via":true "Clash":1 "X":true "named":{"X":true} "shadowed":"s" "shadowed":1 "Skipped":1 "base":{}
		"when":"2026-01-02T03:04:05Z" "when":"2026-01-02" "bytes":"aGk=" "bytes":"a" "counts":{"-1":255} "counts":{"1":256}
		"counts":{"x":1} "number":1.5 "number":true "raw":[{}] "big":123456789012345678901234567890 "big":null "big":0.5
		"addr":"192.0.2.1" "addr":{} "wide":9223372036854775807 "wide":9223372036854775808 "wide":-9223372036854775808
		"wide":-9223372036854775809 "unsigned":18446744073709551615 "unsigned":18446744073709551616 "unsigned":-1
		"quoted":"7" "quoted":7 "quoted":"x" "single":1e38 "single":1e39 "chain":{"next":{"next":null}} "chain":{"next":{"x":1}}
		"kids":[{"id":1}] "kids":[{"id":true}]`) {
		text := "{" + member + "}"
		dec := json.NewDecoder(strings.NewReader(text))
		dec.DisallowUnknownFields()
		err := dec.Decode(new(everything))
		_, _, fault := s.Read(text, Options{})
		assert.Equal(t, err == nil, fault == nil, "%s: %v, %v", text, err, fault)
	}
}

func TestForRefusesBadTagsAndTypes(t *testing.T) {
	for _, c := range []struct {
		zero      any
		tag, want string
	}{
		{0, `minimum:1`, "not of the form"},
		{"", `pattern:"\d"`, "backslash"},
		{"", `pattern:"("`, "not a regular expression"},
		{0, `minimum:"one"`, "not a number"},
		{0, `minimum:"1" minimum:"2"`, "twice"},
		{"", `minimum:"1"`, "only to a JSON number"},
		{0, `maxLength:"1"`, "only to a JSON string"},
		{"", `minItems:"1"`, "only to a JSON array"},
		{"", `maxlength:"1"`, "spell it maxLength"},
		{"", `maxLength:"-1"`, "not a count"},
		{"", `minLength:"2" maxLength:"1"`, "no value"},
		{0.0, `exclusiveMinimum:"1" maximum:"1"`, "no value"},
		{[]int{}, `minItems:"2" maxItems:"1"`, "above"},
		{[2]int{}, `minItems:"1"`, "fixed"},
		{uint8(0), `maximum:"256"`, "outside the range"},
		{uint8(0), `enum:"1,256"`, "out of bounds"},
		{0, `enum:"1,1.5"`, "not of the field's type"},
		{"", `enum:""`, "empty"},
		{"", `format:"emial"`, "spell it email"},
		{"", `format:"DateTime"`, "spell it date-time"},
		{"", `jsonschema:"required,minLength=1"`, "only the description"},
		{make(chan int), ``, "unsupported"},
		{map[bool]int{}, ``, "bool keys"},
		{[]fmt.Stringer{}, ``, "concrete type"},
	} {
		in := inferrer{open: map[reflect.Type]bool{}, defs: map[string]*infer.Schema{}}
		_, err := in.schema(reflect.StructOf([]reflect.StructField{{Name: "F", Type: reflect.TypeOf(c.zero), Tag: reflect.StructTag(c.tag)}}))
		assert.ErrorContains(t, err, "field F: ", c.tag)
		assert.ErrorContains(t, err, c.want, c.tag)
	}
}

func TestForCatchesSlipsInTags(t *testing.T) {
	_, err := For[struct {
		N int `minimun:"1"`
	}]()
	assert.ErrorContains(t, err, "spell it minimum")
	_, err = For[struct {
		N int `max:"5"`
	}]()
	assert.ErrorContains(t, err, "spell it maximum")
	_, err = For[string]()
	assert.ErrorContains(t, err, "put it in a struct")
	_, err = For[struct{ amount int }]()
	assert.ErrorContains(t, err, "capitalise")
	raw, err := For[struct {
		N string `description:"A name." form:"n" validate:"max=5"`
	}]()
	require.NoError(t, err)
	assert.Contains(t, string(raw), `"description":"A name."`)
}
