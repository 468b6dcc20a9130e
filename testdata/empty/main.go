// Command empty does nothing. The benchmark measures the core's boot against it.
package main

func main() {}
