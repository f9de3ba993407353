package cluster

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAQueueThatPublishersWaitForIsReviewedNext(t *testing.T) {
	var r replicas
	r.init(nil)
	for id := range uint64(100) {
		r.review(id)
	}
	var order []uint64
	for id := range r.takeDue {
		order = append(order, id)
		if len(order) == 10 {
			r.reviewFirst(1000)
		}
	}
	require.Len(t, order, 101)
	require.EqualValues(t, 1000, order[10])

	r.reviewFirst(7)
	require.Equal(t, []uint64{7}, slices.Collect(r.takeDue))
}
