// Package chi tests package rowlatchhttp under the router chi.
package chi
