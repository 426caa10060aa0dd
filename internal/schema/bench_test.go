package schema

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/corpus"
)

// BenchmarkRecordedCalls times one valid call, on average, whole and by stage.
func BenchmarkRecordedCalls(b *testing.B) {
	type call struct {
		schema  *Schema
		text    string
		members map[string]any
	}
	var calls []call
	compiled := map[string]*Schema{}
	for _, c := range corpus.Lines[recordedCall](b, "calls.jsonl.gz") {
		if raw := string(c.Tool.Parameters); c.Valid {
			if compiled[raw] == nil {
				compiled[raw] = mustCompile(b, raw)
			}
			v, _, _ := args.Lenient(c.Arguments, false)
			calls = append(calls, call{compiled[raw], c.Arguments, v.(map[string]any)})
		}
	}
	stage := func(name string, run func(call) *args.Fault) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if fault := run(calls[i%len(calls)]); fault != nil {
					b.Fatal(fault)
				}
			}
		})
	}
	stage("read", func(c call) *args.Fault { _, _, fault := c.schema.Read(c.text, Options{}); return fault })
	stage("parse", func(c call) *args.Fault { _, _, fault := args.Lenient(c.text, false); return fault })
	stage("check", func(c call) *args.Fault { return c.schema.check(c.members) })
	stage("canonical", func(c call) *args.Fault { args.Freeze(c.members); return nil })
}

func BenchmarkSize(b *testing.B) {
	for _, c := range []struct {
		name, schema, open, unit, end string
		refused                       bool
	}{
		{"text", `{"type":"string"}`, `"`, `line %d of a \"file\"\n`, `"`, false},
		{"integers", `{"items":{"type":"integer"}}`, `[`, `%d,`, `-1]`, false},
		{"unique", `{"uniqueItems":true}`, `[`, `"%d",`, `""]`, false},
		{"rows", `{"items":{"properties":{"id":{"type":"integer"},"name":{"type":"string"}}}}`, `[`, `{"name":"row","id":%d},`, `{}]`, false},
		{"map", `{"additionalProperties":{"type":"string"}}`, `{`, `"k%d":"value",`, `"":""}`, false},
		{"recursive", `{"anyOf":[{"type":"string"},{"type":"array","items":{"$ref":"#/properties/v"}}]}`, `[`, `[["%d"]],`, `[]]`, false},
		{"repaired", `{"items":{"type":"integer"}}`, `[`, `"%d",`, `]`, false},
		{"refused", `{"items":{"type":"boolean"}}`, `[`, `%d,`, `0]`, true},
	} {
		s := mustCompile(b, `{"properties":{"v":`+c.schema+`}}`)
		for _, kib := range []int{100, 1024} {
			var text strings.Builder
			text.WriteString(`{"v":` + c.open)
			for i := 100000; text.Len() < kib<<10-64; i++ {
				fmt.Fprintf(&text, c.unit, i)
			}
			text.WriteString(c.end + "}")
			b.Run(fmt.Sprintf("%s/%dKiB", c.name, kib), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if _, _, fault := s.Read(text.String(), Options{}); (fault != nil) != c.refused {
						b.Fatal(fault)
					}
				}
			})
		}
	}
}
