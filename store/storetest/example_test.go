package storetest_test

import (
	"testing"

	"github.com/toolgate/toolgate/store"
	"github.com/toolgate/toolgate/store/storetest"
)

// Put a test like this one beside your Store.
func TestMyStore(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store {
		return store.NewMemory() // yours here, empty
	})
}
