package ctl

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRowsAreReadAsJSONWouldReadThem(t *testing.T) {
	const list = ` [ {"name":"a\"}]", "n" : -1.5e3,"none":null}
		,{ "args":{"x":[1,{"y":"}"}]},"\u00e9":true},{} ]`
	var want []row
	require.NoError(t, json.Unmarshal([]byte(list), &want))
	rows, err := readRows(strings.NewReader(list))
	require.NoError(t, err)
	require.Equal(t, want, rows)

	for cut := range len(list) {
		_, err := readRows(strings.NewReader(list[:cut]))
		require.Error(t, err, "a list that breaks off after %d bytes", cut)
	}
	_, err = readRows(strings.NewReader(`{"error":"x"}`))
	require.Error(t, err)
}
