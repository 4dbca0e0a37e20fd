// Loneagent keeps one idle native sandbox until its input ends. It links nothing else of Flint's, so
// its sandbox's agent is as small as that code can be.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"flint.example/flint/internal/sandbox"
	"flint.example/flint/internal/sandbox/native"
)

func main() {
	ctx := context.Background()
	box, err := new(native.Driver).Open(ctx, sandbox.Spec{Profile: sandbox.Served, Work: os.Args[1]})
	if err != nil {
		log.Fatal(err)
	}
	if _, err = box.Exec(ctx, sandbox.Command{Script: "true"}); err == nil {
		fmt.Println()
		_, err = io.Copy(io.Discard, os.Stdin)
	}
	if err := errors.Join(err, box.Close()); err != nil {
		log.Fatal(err)
	}
}
