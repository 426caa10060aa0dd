// Package when has the usual conditions for a [toolgate.Rule].
//
// Arguments are named by JSON Pointers, and amounts are decimal strings,
// compared exactly. A condition on a missing argument fails with
// [toolgate.ErrMissing], so a waiver does not match and any other rule denies.
// A malformed pointer or amount makes the condition fail, which denies.
package when

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/args"
)

// A Condition is the type of [toolgate.Rule.When].
type Condition = func(toolgate.Request) (bool, error)

// Between holds if a number argument is at least low and at most high. There
// is no "at most" alone, as it would waive a refund of minus a million.
func Between(pointer, low, high string) Condition {
	least, lowErr := args.Rat(low)
	most, highErr := args.Rat(high)
	return func(r toolgate.Request) (bool, error) {
		n, err := r.Args.Number(pointer)
		if err = cmp.Or(lowErr, highErr, err); err != nil {
			return false, err
		}
		return args.Compare(n, least) >= 0 && args.Compare(n, most) <= 0, nil
	}
}

// Above holds if a number argument is greater than limit.
func Above(pointer, limit string) Condition {
	bound, boundErr := args.Rat(limit)
	return func(r toolgate.Request) (bool, error) {
		n, err := r.Args.Number(pointer)
		if err = cmp.Or(boundErr, err); err != nil {
			return false, err
		}
		return args.Compare(n, bound) > 0, nil
	}
}

// OneOf holds if a string argument is exactly one of values. For an array of
// strings, it holds if every element is: use it to list what is allowed.
func OneOf(pointer string, values ...string) Condition {
	allowed := slices.Sorted(slices.Values(values))
	return func(r toolgate.Request) (bool, error) {
		v, err := r.Args.Value(pointer)
		if err != nil {
			return false, err
		}
		elements, ok := v.([]any)
		if !ok {
			elements = []any{v}
		}
		for _, element := range elements {
			text, ok := element.(string)
			if !ok {
				return false, fmt.Errorf("argument %s is not a string or an array of strings", pointer)
			}
			if _, found := slices.BinarySearch(allowed, text); !found {
				return false, nil
			}
		}
		return true, nil
	}
}

// Present holds if an argument is there and not null. Put it first in [All]
// for a deny or approval rule on an optional argument.
func Present(pointer string) Condition {
	return func(r toolgate.Request) (bool, error) {
		_, err := r.Args.Value(pointer)
		if errors.Is(err, toolgate.ErrMissing) {
			return false, nil
		}
		return err == nil, err
	}
}

// OwnerIsUser holds if the named attribute, from the tool's Attributes hook,
// is the subject's user. It never holds without a user, and fails if the hook
// gave no such string.
func OwnerIsUser(attribute string) Condition {
	return func(r toolgate.Request) (bool, error) {
		owner, ok := r.Attrs[attribute].(string)
		if !ok {
			return false, fmt.Errorf("the Attributes of %s gave no string %q", r.Tool, attribute)
		}
		return owner != "" && owner == r.Subject.User, nil
	}
}

// All holds if each condition does. It stops at the first that does not.
func All(conditions ...Condition) Condition {
	return func(r toolgate.Request) (bool, error) {
		for _, holds := range conditions {
			if ok, err := holds(r); !ok || err != nil {
				return false, err
			}
		}
		return true, nil
	}
}

// Not holds if c does not. If c fails, so does Not.
func Not(c Condition) Condition {
	return func(r toolgate.Request) (bool, error) {
		ok, err := c(r)
		return !ok && err == nil, err
	}
}
