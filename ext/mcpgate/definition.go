package mcpgate

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
)

// A server's list of tools is refused beyond these.
const (
	maxPages     = 1000
	maxListBytes = 16 << 20
)

// A Definition is a tool as its server describes it. Its text is a stranger's:
// show it as text, and read it before you pin it.
type Definition struct {
	Name         string          `json:"name"`
	Title        string          `json:"title,omitempty"`
	Description  string          `json:"description,omitempty"`
	InputSchema  json.RawMessage `json:"inputSchema,omitempty"`
	OutputSchema json.RawMessage `json:"outputSchema,omitempty"`
	Annotations  json.RawMessage `json:"annotations,omitempty"`

	// Digest covers all of the above, whatever the spacing and the order of
	// keys. It is the value for [Tool.Digest].
	Digest string `json:"-"`
}

const digestVersion = "v1:"

func (d Definition) digest() string {
	return fmt.Sprintf("%s%x", digestVersion, sha256.Sum256(canonical(d)))
}

// canonical returns v as JSON with sorted keys and its numbers as they were
// written, or null if v is a json.RawMessage that is not JSON.
func canonical(v any) []byte {
	var tree any
	text, _ := json.Marshal(v)
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	_ = dec.Decode(&tree)
	text, _ = json.Marshal(tree)
	return text
}

// A conduct is what a tool does to the world.
type conduct struct {
	risk                 toolgate.Risk
	external, repeatable bool
}

// conduct returns the worst, or what the annotations say if they are trusted.
// The protocol's default for a missing one is the worst too.
func (d Definition) conduct(trusted bool) conduct {
	c := conduct{risk: toolgate.Destructive, external: true}
	var hints mcp.ToolAnnotations
	if !trusted || json.Unmarshal(d.Annotations, &hints) != nil {
		return c
	}
	if hints.ReadOnlyHint {
		c.risk = toolgate.Read
	} else if hints.DestructiveHint != nil && !*hints.DestructiveHint {
		c.risk = toolgate.Write
	}
	c.external, c.repeatable = hints.OpenWorldHint == nil || *hints.OpenWorldHint, hints.IdempotentHint
	return c
}

// list returns the tools of every page, without their digests.
func list(ctx context.Context, session *mcp.ClientSession) (all []Definition, err error) {
	cursor, size := "", 0
	for range maxPages {
		raw, err := roundTrip(ctx, func() {}, func(ctx context.Context) error {
			_, err := session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
			return err
		})
		var page struct {
			Tools      []Definition
			NextCursor string
		}
		if size += len(raw); size > maxListBytes {
			break
		}
		if err == nil {
			err = json.Unmarshal(raw, &page)
		}
		if err != nil {
			return nil, fmt.Errorf("listing tools: %w", err)
		}
		if all, cursor = append(all, page.Tools...), page.NextCursor; cursor == "" {
			return all, nil
		}
	}
	return nil, fmt.Errorf("the list of tools does not end within %d pages and %d bytes", maxPages, maxListBytes)
}

// find returns the one definition of a name.
func find(definitions []Definition, name string) (found Definition, err error) {
	count := 0
	for _, d := range definitions {
		if d.Name == name {
			found, count = d, count+1
		}
	}
	switch {
	case count == 0:
		return found, fmt.Errorf("the server has no such tool among its %d: see Server.Definitions", len(definitions))
	case count > 1:
		return found, fmt.Errorf("the server defines it %d times", count)
	}
	return found, nil
}
