package topology

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryFieldBelongsToALevel(t *testing.T) {
	for kind := range 256 {
		var stored, listed []string
		if r := newRecord(byte(kind)); r != nil {
			for _, field := range reflect.VisibleFields(reflect.TypeOf(r).Elem()) {
				if field.IsExported() && !field.Anonymous && field.Tag.Get("json") != "-" {
					name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
					stored = append(stored, name)
				}
			}
		}
		for _, added := range levelFields {
			listed = append(listed, added[byte(kind)]...)
		}
		require.ElementsMatch(t, stored, listed, "kind %c", kind)
	}
}

func TestRecordsThatUseNothingNewFitTheFirstLevel(t *testing.T) {
	for kind := range levelFields[LevelFirst] {
		require.NoError(t, LevelFirst.Check([]Step{{Record: Encode(newRecord(kind))}}))
	}
	raised := []Step{{Record: Encode(&Cluster{FeatureLevel: LevelCloseQueue})}}
	require.ErrorContains(t, LevelFirst.Check(raised), `unknown field "feature_level"`)
	require.NoError(t, LevelCloseQueue.Check(raised))
	for _, bad := range []string{"", "Z{}", "C[]"} {
		require.Error(t, LevelLatest.Check([]Step{{Record: []byte(bad)}}), bad)
	}
}

func TestAProtectedVHostFitsTheFirstLevel(t *testing.T) {
	for _, tags := range [][]string{nil, {"live"}} {
		vhost := &VHost{Name: "shop", Tags: tags, Protected: true}
		require.NoError(t, LevelFirst.Check([]Step{{Record: Encode(vhost)}}))
		decoded, err := Decode(Encode(vhost))
		require.NoError(t, err)
		require.Equal(t, vhost, decoded)
	}
}
