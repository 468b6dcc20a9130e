package commands

// This has early.c built.

import "C"
