package store_test

import (
	"context"
	"fmt"

	"github.com/toolgate/toolgate/store"
)

// Of two writers that expect a key to be absent, only the first succeeds.
func ExampleMemory() {
	ctx := context.Background()
	s := store.NewMemory()
	for _, worker := range []string{"first", "second"} {
		_, err := s.Commit(ctx,
			store.Op{Action: store.Check, Key: "halt", Version: store.Absent},
			store.Op{Action: store.Put, Key: "claim", Value: []byte(worker), Version: store.Absent},
		)
		fmt.Println(worker, err)
	}
	// Output:
	// first <nil>
	// second store: version conflict
}
