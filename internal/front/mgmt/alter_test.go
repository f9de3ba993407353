package mgmt_test

import "testing"

func TestAlteringNeedsThePermissionsOfADeclare(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	user := r.addUser("u", "management")
	r.want(204, "PUT permissions/%2F/u", `{"configure":"^mine$","write":"^mine$","read":"^mine$"}`)
	for kind, target := range map[string]string{"queues": "x-dead-letter-exchange", "exchanges": "alternate-exchange"} {
		mine, theirs := kind+"/%2F/mine", kind+"/%2F/theirs"
		r.want(201, "PUT "+mine, `{}`)
		r.want(201, "PUT "+theirs, `{}`)
		user.want(401, "PATCH "+theirs, `{"durable":true}`)
		user.want(401, "PATCH "+mine, `{"durable":true,"arguments":{"`+target+`":"theirs"}}`)
		for _, body := range []string{``, `{}`, `[]`, `{"durable":null}`, `{"durable":"yes"}`, `{"arguments":1}`, `{"auto_delete":true}`} {
			user.want(400, "PATCH "+mine, body)
		}
		user.want(404, "PATCH "+kind+"/%2F/absent", `{"durable":true}`)
		r.wantJSON(theirs+"?columns=durable", `{"durable":false}`)
		r.wantJSON(mine+"?columns=durable", `{"durable":false}`)
		user.want(204, "PATCH "+mine, `{"durable":true}`)
		r.wantJSON(mine+"?columns=durable", `{"durable":true}`)
	}
}

func TestOnlyAnAdministratorTakesABackup(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addUser("u", "management,monitoring,policymaker").want(401, "GET backup", "")
	r.Equal("application/zstd", r.want(200, "GET backup", "").header.Get("Content-Type"))
}
