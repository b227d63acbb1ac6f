package app

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/config"
)

func TestRedisAdviceSuitsTheError(t *testing.T) {
	u := config.URL{User: "ann", Password: "secret"}
	for text, want := range map[string]string{
		`keys that start with "a:": NOPERM No permissions to access a key`:              "ACL SETUSER ann ~PREFIX*",
		`keys that start with "a:": NOPERM no permissions to run the 'evalsha' command`: "ACL SETUSER ann +@read",
		"ERR The user executing the script can't run this command":                      "ACL SETUSER ann +@read",
		"WRONGPASS invalid username-password pair":                                      "check the user and password",
		"x509: certificate signed by unknown authority":                                 "set redis.tls.ca",
		"connection refused": "check the address",
	} {
		require.Contains(t, redisAdvice(errors.New(text), u), want, text)
	}
}

func TestRedisAdviceDoesNotShowAPasswordAsTheUser(t *testing.T) {
	advice := redisAdvice(errors.New("NOPERM"), config.URL{User: "secret"})
	require.Contains(t, advice, "ACL SETUSER default ")
	require.NotContains(t, advice, "secret")
}
