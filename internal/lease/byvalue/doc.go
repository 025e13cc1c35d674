// Package byvalue has the kind of lease that the packages under compat need: it
// belongs to whoever knows its value, every request is one attempt that the server
// decides, and nothing is renewed unless asked.
package byvalue
