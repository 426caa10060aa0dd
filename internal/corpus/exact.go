package corpus

import (
	"bytes"
	"encoding/json"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Decode reads JSON with encoding/json, for comparison: see Exact.
func Decode(tb testing.TB, text []byte) (v any) {
	tb.Helper()
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	require.NoError(tb, dec.Decode(&v))
	return Exact(v)
}

// Exact replaces each json.Number in v by its value in lowest terms, so that
// equal values compare equal and no others do.
func Exact(v any) any {
	switch v := v.(type) {
	case json.Number:
		if mantissa, _, _ := strings.Cut(strings.ToLower(string(v)), "e"); strings.Trim(mantissa, "-0.") == "" {
			v = "0" // big.Rat would build the power of ten
		}
		r, _ := new(big.Rat).SetString(string(v))
		return [1]string{r.RatString()}
	case []any:
		for i := range v {
			v[i] = Exact(v[i])
		}
	case map[string]any:
		for name := range v {
			v[name] = Exact(v[name])
		}
	}
	return v
}
