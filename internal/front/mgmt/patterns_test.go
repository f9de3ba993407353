package mgmt_test

import (
	"fmt"
	"net/url"
	"testing"
)

func TestPatternsOverLongNames(t *testing.T) {
	const name = "orders_of_the_eastern_warehouse_awaiting_payment_"
	r := newRig(t)
	for i := range 50 {
		r.want(201, fmt.Sprint("PUT queues/%2F/", name, i), `{}`)
	}
	r.want(201, "PUT queues/%2F/"+name+"-dlq", `{}`)

	const filter = "GET queues?page=1&use_regex=true&name="
	page := decode[struct{ Items []struct{ Name string } }](r, r.want(200, filter+url.QueryEscape(`^(\w+\.?)+-DLQ$`), ""))
	r.Len(page.Items, 1)
	r.Contains(r.want(400, filter+url.QueryEscape(`^(?!amq)(\w+\.?)+-dlq$`), "").body, "too long")

	r.want(201, "PUT policies/%2F/p", `{"pattern":"^(\\w+\\.?)+-dlq$","definition":{"max-length":1}}`)
	r.wantJSON("queues/%2F/"+name+"-dlq?columns=policy", `{"policy":"p"}`)
	r.Contains(r.want(400, "PUT policies/%2F/p", `{"pattern":"^(?!amq)(\\w+\\.?)+-dlq$","definition":{"max-length":1}}`).body, "pattern is too slow")
}
