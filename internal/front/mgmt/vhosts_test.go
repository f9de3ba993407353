package mgmt_test

import (
	"testing"
)

func TestAProtectedVHostCannotBeDeleted(t *testing.T) {
	r := newRig(t)
	r.want(201, "PUT vhosts/shop", `{"tags":"live"}`)
	r.want(204, "POST vhosts/shop/deletion/protection", "")
	r.want(404, "POST vhosts/none/deletion/protection", "")
	r.addUser("clerk", "policymaker").want(401, "DELETE vhosts/shop/deletion/protection", "")
	r.want(204, "PUT vhosts/shop", `{"tags":"live"}`)
	r.restart()
	r.Contains(r.want(412, "DELETE vhosts/shop", "").body, "Refusing to delete virtual host 'shop' because it is protected from deletion")
	r.wantJSON("vhosts/shop?columns=tags,protected_from_deletion", `{"tags":["live"],"protected_from_deletion":true}`)

	for _, path := range []string{"definitions", "definitions/shop"} {
		other := newRig(t)
		other.want(204, "POST definitions", r.want(200, "GET "+path, "").body)
		other.want(412, "DELETE vhosts/shop", "")
		other.want(204, "POST definitions", `{"vhosts":[{"name":"shop"}]}`)
		other.want(412, "DELETE vhosts/shop", "")
	}

	r.want(204, "DELETE vhosts/shop/deletion/protection", "")
	r.want(204, "DELETE vhosts/shop", "")
	r.want(404, "DELETE vhosts/shop", "")
}

func TestAPutClearsWhatItSetOnAVHost(t *testing.T) {
	r := newRig(t)
	const shown = "vhosts/shop?columns=description,tags,default_queue_type"
	for body, queueType := range map[string]string{
		`{}`: "quorum",
		`{"description":"","tags":"","default_queue_type":null}`: "quorum",
		`{"tags":[],"default_queue_type":""}`:                    "classic",
		`{"defaultqueuetype":"undefined"}`:                       "classic",
	} {
		r.do("PUT vhosts/shop", `{"description":"Tills","tags":["a","b"],"default_queue_type":"quorum"}`)
		r.wantJSON(shown, `{"description":"Tills","tags":["a","b"],"default_queue_type":"quorum"}`)
		r.want(204, "PUT vhosts/shop", body)
		r.wantJSON(shown, `{"description":"","tags":[],"default_queue_type":"`+queueType+`"}`)
	}
}
