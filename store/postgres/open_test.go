package postgres_test

import (
	"net"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/internal/pgtest"
	"github.com/toolgate/toolgate/store"
	"github.com/toolgate/toolgate/store/postgres"
)

func TestOpensFormat1(t *testing.T) {
	dump, err := os.ReadFile("testdata/format1.sql")
	require.NoError(t, err)
	dsn := pgtest.DSN(t)
	pgtest.Exec(t, dsn, string(dump))

	s := open(t, dsn)
	want := []store.Record{
		{Key: "a\x00\xff", Version: 1<<63 - 1, Value: []byte{0, 0xff, 0xfe}},
		{Key: "empty", Version: 1, Value: []byte{}},
		{Key: "greeting", Version: 42, Value: []byte("hello")},
	}
	records, err := s.List(t.Context(), "", "", 10)
	require.NoError(t, err)
	assert.Equal(t, want, records)
	records, err = s.Get(t.Context(), want[0].Key, want[1].Key, want[2].Key)
	require.NoError(t, err)
	assert.Equal(t, want, records)
	_, err = s.Commit(t.Context(), store.Op{Action: store.Put, Key: "greeting", Version: 42})
	assert.NoError(t, err)
}

func TestReplicasStartTogether(t *testing.T) {
	for _, isolation := range []string{"", "serializable"} {
		dsn := pgtest.DSN(t)
		if isolation != "" {
			dsn = pgtest.With(dsn, "default_transaction_isolation", isolation)
		}
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				s, err := postgres.Open(t.Context(), dsn)
				if assert.NoError(t, err) {
					_, err = s.Commit(t.Context(), put("k"))
					assert.NoError(t, err)
					assert.NoError(t, s.Close())
				}
			})
		}
		wg.Wait()
	}
}

func TestOpenRefuses(t *testing.T) {
	dsn := pgtest.DSN(t)
	open(t, dsn)
	pgtest.Exec(t, dsn, "UPDATE toolgate_format SET version = 99")
	_, err := postgres.Open(t.Context(), dsn)
	assert.ErrorContains(t, err, "has format 99, and this release reads up to format 1: upgrade")

	config := newPool(t, dsn).Config()
	config.ConnConfig.RuntimeParams["search_path"] = "missing"
	_, err = postgres.New(t.Context(), postgres.Config{Pool: poolOf(t, config)})
	assert.ErrorContains(t, err, "search_path names no schema")

	_, err = postgres.New(t.Context(), postgres.Config{})
	assert.ErrorContains(t, err, "set Config.Pool")
}

func TestCloseLeavesHostPoolOpen(t *testing.T) {
	pool := newPool(t, pgtest.DSN(t))
	s, err := postgres.New(t.Context(), postgres.Config{Pool: pool})
	require.NoError(t, err)
	require.NoError(t, s.Close())
	assert.NoError(t, pool.Ping(t.Context()))
}

func TestBadAddressesHideThePassword(t *testing.T) {
	// In case one is accepted, the addresses name a socket in an empty directory, or a port of our own.
	host := "host=" + t.TempDir()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	tcp := listener.Addr().String()
	for dsn, want := range map[string]string{
		"postgres://u:hunter2@/db?" + host:                           "failed to connect",
		" postgres://u:hunter2@/db?" + host + "&sslmode=disable\r\n": "failed to connect",
		"postgres://u:hunter2@/db?connect_timeout=soon&" + host:      "malformed",
		"postgres://u:x@hunter2@h/db?" + host:                        "percent-encode",
		"postgres://u:12/hunter2@h/db?" + host:                       "percent-encode",
		"postgres://u:hunter2%zz@/db?" + host:                        "percent-encode",
		host + " pg+x://u:hunter2@h/db?sslmode=require":              "malformed",
		host + " password=two hunter2 dbname=db":                     "malformed",
		host + " password='hunter2":                                  "malformed",
		host + " password = hunter2 port=x":                          "malformed",
		host + " user= password=hunter2":                             "malformed",
		host + " dbname= password = hunter2":                         "malformed",
		host + " dbname=postgres://u:hunter2@h/db":                   "malformed",
		host + ";Username=u;Password=hunter2":                        "malformed",
		host + ",/x,password=hunter2":                                "malformed",
		"postgres://u@/db&password=hunter2?" + host:                  "malformed",
		"postgres://u@" + tcp + "?sslkey=k&sslcert=password=hunter2": "malformed",
		"postgres://u:hunter2@" + tcp + "?sslrootcert=no/where":      "no/where",
	} {
		_, err := postgres.Open(t.Context(), dsn)
		require.ErrorContains(t, err, want, dsn)
		assert.NotContains(t, err.Error(), "hunter2", dsn)
	}
}
