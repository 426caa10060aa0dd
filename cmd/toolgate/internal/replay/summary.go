package replay

import "slices"

// Counts are calls by their Outcome.
type Counts struct {
	Calls     int `json:"calls"`
	Allowed   int `json:"allowed"`
	Approval  int `json:"needs_approval"`
	Refused   int `json:"refused"`
	Unreached int `json:"not_reached"`
}

func (n Counts) plus(o Outcome) Counts {
	n.Calls++
	switch o {
	case Allowed:
		n.Allowed++
	case Approval:
		n.Approval++
	case Refused:
		n.Refused++
	case Unreached:
		n.Unreached++
	}
	return n
}

// A Summary sums up a replay.
type Summary struct {
	Conversations int `json:"conversations"` // that were replayed
	Skipped       int `json:"skipped"`       // as they could not be
	Stopped       int `json:"stopped"`       // in which the Gate ended a prompt
	WithoutTools  int `json:"without_tools"` // whose tools were taken from their calls

	Counts
	Repaired   int `json:"repaired"`
	Unanswered int `json:"unanswered"` // calls without a recorded result

	ByTool  map[string]Counts `json:"by_tool"`
	ByRule  map[string]Counts `json:"by_rule"`
	ByCode  map[string]int    `json:"by_code"`
	Renamed map[string]string `json:"renamed"` // as recorded → as the policy knows it
}

// Models make names up, so tools past this many are counted together.
const (
	maxTools   = 10_000
	otherTools = "(other tools)"
)

func newSummary() Summary {
	return Summary{ByTool: map[string]Counts{}, ByRule: map[string]Counts{}, ByCode: map[string]int{}, Renamed: map[string]string{}}
}

func (s *Summary) add(calls []Call) {
	s.Conversations++
	if slices.ContainsFunc(calls, func(c Call) bool { return c.Stop != "" }) {
		s.Stopped++
	}
	for _, c := range calls {
		s.Counts = s.plus(c.Outcome)
		tool := c.Tool
		if _, known := s.ByTool[tool]; !known && len(s.ByTool) >= maxTools {
			tool = otherTools
		} else if c.renamed {
			s.Renamed[tool] = c.registered
		}
		s.ByTool[tool] = s.ByTool[tool].plus(c.Outcome)
		if c.Rule != "" {
			s.ByRule[c.Rule] = s.ByRule[c.Rule].plus(c.Outcome)
		}
		if c.Code != "" {
			s.ByCode[string(c.Code)]++
		}
		if len(c.Repairs) > 0 {
			s.Repaired++
		}
		if !c.answered {
			s.Unanswered++
		}
	}
}
