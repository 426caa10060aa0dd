// Package code names the ways in which a call can be answered, and says what
// the model is advised to do about each.
package code

// The codes. The root package documents them.
const (
	OK                     = "ok"
	UnknownTool            = "unknown_tool"
	InvalidJSONArguments   = "invalid_json_arguments"
	TruncatedArguments     = "truncated_arguments"
	ArgumentsMustBeObject  = "arguments_must_be_object"
	ArgumentsTooLarge      = "arguments_too_large"
	SchemaValidationFailed = "schema_validation_failed"
	DeniedByPolicy         = "denied_by_policy"
	PendingApproval        = "pending_approval"
	Rejected               = "rejected"
	Expired                = "expired"
	Cancelled              = "cancelled"
	LoopDetected           = "loop_detected"
	DuplicateCall          = "duplicate_call"
	BudgetExceeded         = "budget_exceeded"
	Halted                 = "halted"
	Timeout                = "timeout"
	ToolFailed             = "tool_failed"
	OutcomeUnknown         = "outcome_unknown"
)

var hints = map[string]string{
	UnknownTool:        "There is no such tool. Use only the tools that you were given.",
	TruncatedArguments: "The reply was cut off, so this call may be incomplete and did not run. Send it again, shorter if you can.",
	DeniedByPolicy:     "This call is not permitted. Do not retry it or work around it; tell the user.",
	PendingApproval:    "This call has not run: it waits for a person's approval. Do not propose it again.",
	Rejected:           "A person rejected this call. Do not propose it again.",
	Expired:            "This call did not run: its approval expired.",
	Cancelled:          "This call was cancelled and had no effect.",
	LoopDetected:       "This call keeps giving the same result. Do something else, or answer with what you have.",
	DuplicateCall:      "An identical call has already run, so this one did not.",
	BudgetExceeded:     "The budget for this request is spent. This call did not run.",
	Halted:             "An operator has stopped this work. Do not retry.",
	Timeout:            "The tool took too long and was stopped.",
	ToolFailed:         "The tool failed.",
	OutcomeUnknown:     "This call started, but it is not known whether it took effect. Do not retry it; tell the user that a person must check.",
}

// Hint returns the advice that goes with a code when there is none more particular.
func Hint(code string) string { return hints[code] }
