package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"

	"github.com/rowlatch/rowlatch/examples/shop/store"
)

// publisher posts each event to webhook, or prints it if there is none.
func publisher(webhook string) store.Publisher {
	// A redirect is a failure: to follow it could turn the POST into a GET without the event.
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return func(ctx context.Context, event []byte) error {
		if webhook == "" {
			_, err := fmt.Printf("%s\n", event)
			return err
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, webhook, bytes.NewReader(event))
		if err != nil {
			return err
		}
		req.Header.Set("Content-Type", "application/json")
		res, err := client.Do(req)
		if err != nil {
			return err
		}
		defer res.Body.Close()
		if res.StatusCode/100 != 2 {
			return fmt.Errorf("the webhook answered %s", res.Status)
		}
		return nil
	}
}
