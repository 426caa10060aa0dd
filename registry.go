package toolgate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/invoke"
	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/setting"
	"github.com/toolgate/toolgate/internal/shape"
	"github.com/toolgate/toolgate/internal/wire"
)

// Risk is the worst that a tool can do. The zero value is refused at registration.
type Risk uint8

// The risks.
const (
	Read        Risk = iota + 1 // changes nothing
	Write                       // changes something
	Destructive                 // changes something in a way that cannot be undone
)

// String returns "read", "write" or "destructive".
func (r Risk) String() string {
	if r < Read || r > Destructive {
		return fmt.Sprintf("Risk(%d)", uint8(r))
	}
	return [...]string{Read: "read", Write: "write", Destructive: "destructive"}[r]
}

// A Tool is something that a model may propose to run. Arguments are named
// by JSON Pointers, such as "/to", in which "*" stands for every element of
// an array.
type Tool struct {
	// Name and Description are shown to the model. A name has 1 to 64
	// letters, digits, underscores and hyphens.
	Name, Description string
	// Schema is the JSON Schema of the arguments; empty if there are none.
	// An object that lists properties takes no others, unless it says so.
	Schema json.RawMessage
	Risk   Risk
	// Handler does the work. Its result goes to the model as JSON. Its error
	// does not, unless it is a [*ToolError]. An ordinary error must mean that
	// nothing has changed, for the call may be tried again.
	Handler func(ctx context.Context, call Call) (any, error)

	External      bool // sends data outside the system
	HumanOnly     bool // changes permissions: never runs for an agent
	Repeatable    bool // an identical write may run again (shells, setters)
	TrustedOutput bool // its results hold no third-party text

	// Targets are the arguments that say who or what is affected. Once a
	// session holds untrusted text, a waiver needs a trusted source for each.
	Targets []string
	// Loggable are the arguments whose values may appear in audit events.
	Loggable []string
	// Secret are the arguments that are masked for approvers and operators.
	Secret []string

	// Timeout limits Handler, Attributes and Preview, each, even if they
	// ignore their context. The default is 30 seconds. A change that times
	// out may yet take effect, so its outcome is unknown.
	Timeout time.Duration
	// Polls is for a tool that waits on a job: how many more times than the
	// usual two it may give the same result before that counts as a loop.
	Polls int

	// Attributes looks up facts that only the server knows, such as a
	// record's owner, for [Request.Attrs]. An error denies the call.
	Attributes func(ctx context.Context, call Call) (map[string]any, error)
	// Preview says what the call would do, and must change nothing. If it
	// says something else once the call is approved, people are asked again.
	Preview func(ctx context.Context, call Call) (Preview, error)

	// Set by NewTool.
	decodes func(Args) error
	err     error
}

// A Call is one proposal of the model, as a tool's code sees it.
type Call struct {
	Tool    string
	Args    Args
	Subject Subject
	// IdempotencyKey is unique to the call, except that a retry after a
	// failure keeps it. Pass it to services that take one. Only Handler gets it.
	IdempotencyKey string
	Session        string         // the session's ID
	Attrs          map[string]any // from the tool's Attributes
	// ResultBytes is the size beyond which the result is cut, for a tool that can page.
	ResultBytes int
}

// NewTool returns t with a Handler that calls fn, and, unless t has one, a
// Schema made from the struct In as encoding/json reads it.
//
// A field is required unless it is tagged omitempty or omitzero. The tag
// jsonschema describes it, and these constrain it: enum (comma-separated),
// minimum, maximum, exclusiveMinimum, exclusiveMaximum, minLength, maxLength,
// minItems, maxItems, pattern and format. A fault in In is reported when the
// tool is registered.
func NewTool[In, Out any](t Tool, fn func(context.Context, Call, In) (Out, error)) Tool {
	if len(t.Schema) == 0 {
		t.Schema, t.err = schema.For[In]()
	}
	t.decodes = func(a Args) error { return a.Decode(new(In)) }
	if t.Handler = nil; fn != nil {
		t.Handler = func(ctx context.Context, call Call) (any, error) {
			var in In
			if err := call.Args.Decode(&in); err != nil {
				return nil, err
			}
			return fn(ctx, call, in)
		}
	}
	return t
}

// Args is the parsed, validated and immutable arguments of a call. Its
// getters take a JSON Pointer, such as "/amount".
type Args struct{ object args.Object }

// ErrMissing is wrapped by a getter's error if the argument is absent or null.
var ErrMissing = errors.New("toolgate: missing argument")

// JSON returns the arguments in canonical form: keys sorted, numbers exact.
func (a Args) JSON() []byte { return []byte(a.object.JSON()) }

// Decode is json.Unmarshal, except that a number in an any is a [json.Number].
func (a Args) Decode(v any) error { return a.object.Decode(v) }

// Value returns a copy of an argument: a bool, string, [json.Number], []any or map[string]any.
// A pointer with a "*" gives the array of all that it matches.
func (a Args) Value(pointer string) (any, error) {
	v, _ := a.object.Lookup(pointer)
	if strings.Contains(pointer, "/*") && slices.Contains(strings.Split(pointer, "/"), args.Wildcard) {
		v = nil
		if all := a.object.Matches(pointer); len(all) > 0 {
			v = all
		}
	}
	switch {
	case v != nil:
		return args.Clone(v), nil
	case !args.ValidPointer(pointer):
		return nil, fmt.Errorf("toolgate: %q is not a JSON Pointer, such as \"/amount\"", pointer)
	}
	return nil, fmt.Errorf("%w %s", ErrMissing, pointer)
}

// Text returns a string argument.
func (a Args) Text(pointer string) (string, error) { return argument[string](a, pointer, "string") }

// Bool returns a boolean argument.
func (a Args) Bool(pointer string) (bool, error) { return argument[bool](a, pointer, "boolean") }

// Number returns a number argument exactly.
func (a Args) Number(pointer string) (*big.Rat, error) {
	text, err := argument[json.Number](a, pointer, "number")
	if err != nil {
		return nil, err
	}
	return args.Rat(string(text))
}

func argument[T any](a Args, pointer, want string) (T, error) {
	v, err := a.Value(pointer)
	typed, ok := v.(T)
	if err == nil && !ok {
		err = fmt.Errorf("toolgate: argument %s is of type %s, not %s", pointer, args.TypeOf(v), want)
	}
	return typed, err
}

// A Registry is the set of tools that exist. It is safe for concurrent use.
type Registry struct {
	mu    sync.RWMutex
	tools map[string]*tool
}

// tool is a Tool that has been checked.
type tool struct {
	Tool
	schema schema.Schema
	policy atomic.Pointer[toolPolicy] // that was last asked for
}

// NewRegistry returns a Registry of tools, or an error that lists the faults of all.
func NewRegistry(tools ...Tool) (*Registry, error) {
	r := &Registry{}
	var errs []error
	for _, t := range tools {
		errs = append(errs, r.Register(t))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return r, nil
}

// Register adds a tool.
func (r *Registry) Register(t Tool) error {
	checked, err := check(t)
	if err != nil {
		return fmt.Errorf("toolgate: tool %q: %w", t.Name, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tools[t.Name] != nil {
		return fmt.Errorf("toolgate: tool %q: duplicate name: it is already registered", t.Name)
	}
	if r.tools == nil {
		r.tools = map[string]*tool{}
	}
	r.tools[t.Name] = checked
	return nil
}

func check(t Tool) (*tool, error) {
	switch {
	case !wire.ValidName(t.Name):
		return nil, errors.New("invalid name: providers take 1 to 64 letters, digits, underscores and hyphens")
	case t.Risk < Read || t.Risk > Destructive:
		return nil, errors.New("no risk: set Risk to Read, Write or Destructive")
	case t.Handler == nil:
		return nil, errors.New("no handler: set Handler, or use NewTool")
	case t.Polls < 0:
		return nil, errors.New("negative Polls")
	case setting.TooShort(t.Timeout):
		return nil, setting.NoUnit("its Timeout")
	case t.err != nil:
		return nil, fmt.Errorf("bad schema: %w", t.err)
	}
	compiled, err := schema.Compile(t.Schema)
	if err != nil {
		return nil, fmt.Errorf("bad schema: %w", err)
	}
	t.Timeout = cmp.Or(t.Timeout, 30*time.Second)
	t.Targets, t.Loggable, t.Secret = slices.Clone(t.Targets), slices.Clone(t.Loggable), slices.Clone(t.Secret)
	checked := &tool{Tool: t, schema: *compiled}
	return checked, errors.Join(
		checked.declares("target", t.Targets...),
		checked.declares("loggable argument", t.Loggable...),
		checked.declares("secret argument", t.Secret...))
}

// declares checks that the schema has the arguments that pointers name.
func (t *tool) declares(what string, pointers ...string) error {
	for _, p := range pointers {
		if _, ok := t.schema.At(p); !ok || p == "" || !args.ValidPointer(p) {
			root, _ := t.schema.At("")
			return fmt.Errorf("%s %q is not in the schema: it must be a JSON Pointer to a declared property, and the top ones are %q",
				what, p, root.Properties)
		}
	}
	return nil
}

func (r *Registry) lookup(name string) *tool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.tools[name]
}

func (r *Registry) sorted() []*tool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(r.tools), func(a, b *tool) int { return strings.Compare(a.Name, b.Name) })
}

const (
	hintMarked = "The arguments hold a [toolgate: …] marker, which stands for text that you were not shown. " +
		"Writing it would destroy that text. Change only what you have seen in full."
	hintType = "An argument is out of range or not in the format that its description asks for."
)

// read parses, repairs and validates the arguments of a call. This is their one reading.
func (t *tool) read(text string, maxBytes int) (Args, []string, ledger.Refusal) {
	harmless := t.Risk == Read && !t.External
	object, repairs, fault := t.schema.Read(text, schema.Options{MaxBytes: maxBytes, CloseBrackets: harmless})
	switch {
	case fault != nil:
		return Args{}, nil, ledger.Refusal{Code: fault.Code, Hint: fault.Hint}
	case t.Risk != Read && shape.Marked(object.JSON()):
		return Args{}, nil, ledger.Refusal{Code: string(CodeSchemaValidationFailed), Hint: hintMarked}
	case t.decodes != nil && invoke.Safely(func() error { return t.decodes(Args{object}) }) != nil:
		return Args{}, nil, ledger.Refusal{Code: string(CodeSchemaValidationFailed), Hint: hintType}
	}
	return Args{object}, repairs, ledger.Refusal{}
}

func (t *tool) request(sub Subject, a Args) Request {
	return Request{
		Subject: sub, Tool: t.Name, Risk: t.Risk, Args: a,
		External: t.External, HumanOnly: t.HumanOnly, HasTargets: len(t.Targets) > 0,
	}
}

// Request returns what a Gate would ask [Authorize] about a call in a new
// session, for table tests of a policy. It does not call the tool's
// Attributes: set Attrs on the result. The error starts with the [Code] with
// which a Gate would refuse the call.
func (r *Registry) Request(sub Subject, tool, arguments string) (Request, error) {
	t := r.lookup(tool)
	if t == nil {
		return Request{}, fmt.Errorf("%s: %q is not registered", CodeUnknownTool, tool)
	}
	a, _, refusal := t.read(arguments, schema.DefaultMaxBytes)
	if refusal.Code != "" {
		return Request{}, fmt.Errorf("%s: %s", refusal.Code, refusal.Hint)
	}
	return t.request(sub, a), nil
}

// Catalog describes the tools as JSON, for policy files and the toolgate command.
func (r *Registry) Catalog() ([]byte, error) {
	file := catalog.File{Version: catalog.Version, Tools: []catalog.Tool{}}
	for _, t := range r.sorted() {
		file.Tools = append(file.Tools, catalog.Tool{
			Name: t.Name, Description: t.Description, Risk: t.Risk.String(), Schema: t.schema.JSON(),
			External: t.External, HumanOnly: t.HumanOnly, Repeatable: t.Repeatable, TrustedOutput: t.TrustedOutput,
			HasAttributes: t.Attributes != nil, Polls: t.Polls, Targets: t.Targets, Secret: t.Secret,
		})
	}
	return json.MarshalIndent(file, "", "  ")
}
