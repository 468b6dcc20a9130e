// Package storage tests what keeps users' data: claims, images' volumes, host
// paths, records, and the commands that delete.
package storage
