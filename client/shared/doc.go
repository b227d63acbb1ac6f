// Package shared is the parent of the code that both the service and the client run. It lives in
// the client's module so that an application needs nothing of the service's.
//
// These packages are not for applications, and may change in any release.
package shared
