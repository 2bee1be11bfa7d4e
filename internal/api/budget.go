package api

import (
	"bytes"
	"encoding/json"
)

const (
	// MaxReplyBytes leaves room for the protocol's envelope within the 900 KB that every client takes.
	MaxReplyBytes = 895_000
	// DefaultReplyBytes is about 25,000 tokens.
	DefaultReplyBytes = 100_000
	// MaxGrowth is the most bytes that one byte of text can become in a reply: a \u escape in one copy, and that escaped again in the other.
	MaxGrowth = 13
)

// Encode returns a result's JSON, with "<", ">" and "&" as they are, since a model may read it as text.
func Encode(result any) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(result)
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n")), err
}

// ReplyBytes returns what a result takes in a reply, which holds it as JSON and again as the text of that JSON.
func ReplyBytes(result any) int {
	structured, _ := json.Marshal(result)
	plain, _ := Encode(result)
	text, _ := json.Marshal(string(plain))
	return len(structured) + len(text)
}
