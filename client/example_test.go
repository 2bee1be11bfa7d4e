//go:build e2e

package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"ctrbox/client"
)

func ExampleClient_Run() {
	box := client.OverSocket("")
	defer box.Close()
	result, err := box.Run(context.Background(), client.Code{Language: "python", Source: "print(input().upper())\n6 * 7", Stdin: "hello"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(result.Stdout, result.Value)
	// Output:
	// HELLO
	// 42
}

func ExampleSession() {
	ctx, box := context.Background(), client.OverSocket("")
	defer box.Close()
	session, err := box.CreateSession(ctx, "example", client.SessionOptions{Language: "python"})
	if err != nil {
		log.Fatal(err)
	}
	defer session.Destroy(ctx) //nolint:errcheck // It expires anyway.
	if err := session.WriteFile(ctx, "numbers.txt", []byte("1 2 3")); err != nil {
		log.Fatal(err)
	}
	for _, source := range []string{"numbers = open('numbers.txt').read().split()", "sum(map(int, numbers))"} {
		result, err := session.Run(ctx, client.Code{Source: source})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(result.Value)
	}
	// Output: 6
}

func ExampleError() {
	box := client.OverSocket("")
	defer box.Close()
	_, err := box.Session("no such session").Info(context.Background())
	fmt.Println(errors.Is(err, client.ErrNotFound))
	// Output: true
}
