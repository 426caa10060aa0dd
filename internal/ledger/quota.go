package ledger

import (
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/code"
)

// A Quota is one quota of the policy, as it bears on one call.
type Quota struct {
	Name   string
	Scope  []string // whose total it is
	Amount *big.Rat // not negative; nil if the call does not say
	Max    *big.Rat
	Window time.Duration
	Excess *Terms // nil: the excess is denied
}

func (q *Quota) key() string { return quotaPrefix + segment(q.Name) + "/" + digest(q.Scope...)[:32] }

// A window slides in this many steps. What is charged counts until the end of
// its step has left the window, so no span of that length exceeds the quota.
const windowSteps = 60

// A charge is an amount that counts against a quota until some time.
type charge struct {
	Key    string   `json:"key,omitempty"`
	Until  int      `json:"until"`
	Amount *big.Rat `json:"amount"`
}

// tally returns the charges that still count against a quota.
func (x *tx) tally(key string) (charges []charge) {
	x.load(key, &charges)
	return slices.DeleteFunc(charges, func(c charge) bool { return c.Until <= millis(x.now) })
}

const hintQuota = "A limit on such calls has been reached. Do not retry it or split it up; tell the user."

// checkQuotas refuses a call that exceeds a hard quota, and adds the terms
// of each soft one that it exceeds to what it needs.
func (t *Turn) checkQuotas(c *Call, need *Need) (Refusal, *Need) {
	for _, q := range c.Verdict.Quotas {
		why := fmt.Sprintf("quota %q cannot tell the amount", q.Name)
		if q.Amount != nil {
			total := new(big.Rat).Set(q.Amount)
			for _, charged := range t.tally(q.key()) {
				total.Add(total, charged.Amount)
			}
			if total.Cmp(q.Max) <= 0 {
				continue
			}
			why = fmt.Sprintf("quota %q allows %s in %s, and this would make it %s", q.Name, decimal(q.Max), q.Window, decimal(total))
		}
		switch {
		case q.Excess == nil:
			return Refusal{Code: code.DeniedByPolicy, Hint: hintQuota, Rule: q.Name}, nil
		case need == nil:
			need = &Need{Rule: q.Name, Why: why, Terms: *q.Excess}
		default:
			need = &Need{Rule: need.Rule, Why: need.Why + "; " + why, Terms: need.Terms.And(*q.Excess)}
		}
	}
	return Refusal{}, need
}

func decimal(r *big.Rat) string {
	digits, _ := r.FloatPrec()
	return r.FloatString(digits)
}

// charge reserves a call's share of its quotas. A soft quota bounds what runs
// unattended, so it does not count a call that people approved.
func (t *Turn) charge(c *Call) {
	for _, q := range c.Verdict.Quotas {
		if q.Excess != nil && c.Approval != "" {
			continue
		}
		window := int(q.Window.Milliseconds())
		step := max(window/windowSteps, 1)
		charged := charge{Key: q.key(), Until: (millis(t.now)/step+1)*step + window, Amount: q.Amount}
		c.Charges = append(slices.Clip(c.Charges), charged)
		t.adjust(charged, (*big.Rat).Add)
	}
}

// refund gives back what was reserved for a call that had no effect.
func (x *tx) refund(charges []charge) {
	for _, c := range charges {
		if c.Until > millis(x.now) {
			x.adjust(c, (*big.Rat).Sub)
		}
	}
}

func (x *tx) adjust(c charge, op func(z, a, b *big.Rat) *big.Rat) {
	tally := x.tally(c.Key)
	i := slices.IndexFunc(tally, func(step charge) bool { return step.Until == c.Until })
	if i < 0 {
		i, tally = len(tally), append(tally, charge{Until: c.Until, Amount: new(big.Rat)})
	}
	op(tally[i].Amount, tally[i].Amount, c.Amount)
	x.save(c.Key, slices.DeleteFunc(tally, func(step charge) bool { return step.Amount.Sign() <= 0 }))
}
