// Package example runs examples/application, with real nginx, PostgreSQL and Redis.
package example
