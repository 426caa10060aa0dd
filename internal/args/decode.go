package args

import (
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// Decode is json.Unmarshal, except that a number in an any stays exact.
func (o Object) Decode(v any) error {
	dec := json.NewDecoder(strings.NewReader(o.JSON()))
	dec.UseNumber()
	return dec.Decode(v)
}

// Clone returns a copy of a parsed value that shares nothing that can be modified.
func Clone(v any) any {
	switch v := v.(type) {
	case []any:
		elements := make([]any, len(v))
		for i, element := range v {
			elements[i] = Clone(element)
		}
		return elements
	case map[string]any:
		members := make(map[string]any, len(v))
		for name, member := range v {
			members[name] = Clone(member)
		}
		return members
	}
	return v
}

// Rat returns the exact value of a JSON number that is within the limits on one.
func Rat(text string) (*big.Rat, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return new(big.Rat).SetInt64(n), nil
	}
	v, fault := Strict(text, 1)
	if number, ok := v.(json.Number); ok && fault == nil {
		if r, ok := new(big.Rat).SetString(string(number)); ok {
			return r, nil
		}
	}
	return nil, fmt.Errorf("%q is not a decimal number, such as \"99.50\"", text)
}

// Compare is a.Cmp(b), without its allocations for whole numbers.
func Compare(a, b *big.Rat) int {
	if a.IsInt() && b.IsInt() {
		return a.Num().Cmp(b.Num())
	}
	return a.Cmp(b)
}
