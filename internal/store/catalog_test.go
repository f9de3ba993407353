package store

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCatalogIsAMapWhereverItKeepsAValue(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var c catalog
	want := map[string]string{}
	for step := range 20_000 {
		key := fmt.Sprint("key", random.IntN(30))
		switch choice := random.IntN(100); {
		case choice < 5:
			_, had := want[key]
			require.Equal(t, had, c.Delete(key))
			delete(want, key)
		case choice < 6:
			got := map[string]string{}
			for key, value := range c.Copy().Prefixed("") {
				got[string(key)] = string(value)
			}
			require.Equal(t, want, got)
		default:
			value := bytes.Repeat([]byte{byte(step)}, random.IntN(maxChangingSize*5/4))
			c.Set(key, value)
			want[key] = string(value)
			clear(value)
		}
		wanted, has := want[key]
		got, ok := c.Get(key)
		require.Equal(t, has, ok)
		require.Equal(t, wanted, string(got))
		require.Len(t, want, c.Len())
	}
}
