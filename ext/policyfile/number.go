package policyfile

import (
	"cmp"
	"errors"
	"math/big"
	"reflect"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/toolgate/toolgate/internal/args"
)

// numberType stands in for CEL's int, uint and double, none of which holds every amount.
var numberType = types.NewOpaqueType("number")

const (
	million = 1_000_000
	// maxBits bounds a result of arithmetic, and so the time that the next step takes.
	maxBits = 4096
)

// A number is an exact rational. Everyday amounts are held in millionths,
// which compare without allocating, and all others in rat.
type number struct {
	millionths int64
	rat        *big.Rat
}

func whole(n int) number { return number{millionths: int64(n) * million} }

// parseNumber reads a JSON number.
func parseNumber(text string) ref.Val {
	if n, ok := parseMillionths(text); ok {
		return number{millionths: n}
	}
	rat, err := args.Rat(text)
	if err != nil {
		return types.NewErr("%q is not a decimal number within the limits on one", args.Clip(text, 40))
	}
	return number{rat: rat}
}

func parseMillionths(text string) (n int64, ok bool) {
	text, negative := strings.CutPrefix(text, "-")
	units, fraction, point := strings.Cut(text, ".")
	if units == "" || len(units) > 12 || len(units) > 1 && units[0] == '0' || len(fraction) > 6 || point && fraction == "" {
		return 0, false
	}
	for _, digits := range [...]string{units, fraction, "000000"[len(fraction):]} {
		for _, digit := range []byte(digits) {
			if digit < '0' || digit > '9' {
				return 0, false
			}
			n = n*10 + int64(digit-'0')
		}
	}
	if negative {
		n = -n
	}
	return n, true
}

func (n number) exact() *big.Rat {
	if n.rat != nil {
		return n.rat
	}
	return big.NewRat(n.millionths, million)
}

func (n number) bits() int {
	if n.rat == nil {
		return 0
	}
	return n.rat.Num().BitLen() + n.rat.Denom().BitLen()
}

// Compare implements traits.Comparer.
func (n number) Compare(other ref.Val) ref.Val {
	m, ok := other.(number)
	switch {
	case !ok:
		return mismatch(n, other)
	case n.rat == nil && m.rat == nil:
		return types.Int(cmp.Compare(n.millionths, m.millionths))
	}
	return types.Int(args.Compare(n.exact(), m.exact()))
}

// Add implements traits.Adder.
func (n number) Add(other ref.Val) ref.Val { return arithmetic((*big.Rat).Add, false)(n, other) }

// Equal implements ref.Val, as do the methods below.
func (n number) Equal(other ref.Val) ref.Val {
	_, ok := other.(number)
	return types.Bool(ok && n.Compare(other) == types.IntZero)
}

func (n number) Type() ref.Type                 { return numberType }
func (n number) Value() any                     { return n.exact() }
func (n number) ConvertToType(ref.Type) ref.Val { return types.WrapErr(errConversion) }

func (n number) ConvertToNative(reflect.Type) (any, error) { return nil, errConversion }

var errConversion = errors.New("a number converts to nothing else")

func arithmetic(op func(z, x, y *big.Rat) *big.Rat, divides bool) func(x, y ref.Val) ref.Val {
	return func(x, y ref.Val) ref.Val {
		a, aOK := x.(number)
		b, bOK := y.(number)
		switch {
		case !aOK || !bOK:
			return mismatch(x, y)
		case divides && b.exact().Sign() == 0:
			return types.NewErr("division by zero")
		}
		result := number{rat: op(new(big.Rat), a.exact(), b.exact())}
		if result.bits() > maxBits {
			return types.NewErr("a result has too many digits to stay exact")
		}
		return result
	}
}

// remainder sets z to what is left of x after a whole number of y. It has the sign of x.
func remainder(z, x, y *big.Rat) *big.Rat {
	z.Quo(x, y)
	z.SetInt(new(big.Int).Quo(z.Num(), z.Denom()))
	return z.Sub(x, z.Mul(z, y))
}
