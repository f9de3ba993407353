package mgmt

import (
	"net/http"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/auth/oauth2"
)

// maxSignInBody is small, since anybody may send one.
const maxSignInBody = 64 << 10

// loginSettings tell the web UI which ways to offer.
type loginSettings struct {
	OAuthEnabled      bool   `json:"oauth_enabled"`
	ClientID          string `json:"oauth_client_id,omitempty"`
	HidesPasswordForm *bool  `json:"oauth_disable_basic_auth,omitempty"`
}

func getLoginSettings(c *call) error {
	logins := &c.Config.Logins
	if c.SignIn == nil {
		return c.show(loginSettings{})
	}
	return c.show(loginSettings{true, logins.SignIn.ID, new(logins.HidesPasswordForm || logins.RefusesBasic)})
}

func beginSignIn(c *call) error {
	grant, err := c.readGrant()
	if err != nil {
		return err
	}
	attempt, err := c.SignIn.Begin(c.r.Context(), grant.RedirectURI)
	if err != nil {
		return c.signInFailure(err)
	}
	return c.send(http.StatusOK, attempt)
}

func redeemSignIn(c *call) error {
	grant, err := c.readGrant()
	if err != nil {
		return err
	}
	tokens, err := c.SignIn.Redeem(c.r.Context(), grant)
	if err != nil {
		return c.signInFailure(err)
	}
	return c.send(http.StatusOK, tokens)
}

func (c *call) readGrant() (grant oauth2.Grant, err error) {
	if c.SignIn == nil {
		return grant, errNotFound
	}
	err = c.read(&grant, maxSignInBody)
	return grant, err
}

// signInFailure keeps the addresses in a failure from callers who have not logged in.
func (c *call) signInFailure(err error) error {
	if auth.IsDenial(err) {
		return badRequest("Sign-in refused: %v", err)
	}
	c.warnOfProvider.Do(func() { c.Logger.Warn("Sign-in failed: the OAuth 2 provider has not answered", "error", err) })
	return unavailable("The identity provider has not answered. For details see the broker logfile.")
}
