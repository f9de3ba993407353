// Package logins tests the login back ends through a whole broker. The tests with the
// build tag logins also start OpenLDAP and an OpenID provider on loopback: see make test-logins.
package logins
