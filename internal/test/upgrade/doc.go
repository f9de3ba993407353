// Package upgrade tests this source against the last release, which `make
// test-upgrade` builds from git's history. Without that its tests are skipped.
//
// No list of names is kept here. Each comes from the released binary or its
// source, so nothing can be dropped from the product and from its test together.
package upgrade
