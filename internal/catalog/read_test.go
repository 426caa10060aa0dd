package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/toolgate/toolgate/internal/catalog"
)

func TestRead(t *testing.T) {
	const clean = `{"version":1,"tools":[{"name":"b","risk":"Write","schema":{}},{"name":"a","risk":"read","schema":{}}]}`
	utf16, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for _, text := range []string{clean, "\ufeff" + clean + "\r\n", utf16} {
		file, err := catalog.Read("c.json", []byte(text))
		require.NoError(t, err)
		assert.Equal(t, []catalog.Tool{{Name: "a", Risk: "read", Schema: []byte("{}")}, {Name: "b", Risk: "write", Schema: []byte("{}")}}, file.Tools)
	}
}

func TestReadRefuses(t *testing.T) {
	for text, want := range map[string]string{
		``:                           "c.json: not a tool catalogue",
		`[]`:                         "c.json: not a tool catalogue",
		`{"tools":[]}`:               `it needs "version" and "tools"`,
		`{"tools":{},"version":2}`:   "upgrade toolgate",
		`{"version":1,"tools":[{}]}`: "a tool has no name",
		`{"version":1,"tools":[{"name":"a","risk":"low"}]}`:               `has the risk "low"`,
		`{"version":1,"tools":[{"name":"a","risk":"read"},{"name":"a"}]}`: "listed twice",
	} {
		_, err := catalog.Read("c.json", []byte(text))
		assert.ErrorContains(t, err, want, text)
	}
}
