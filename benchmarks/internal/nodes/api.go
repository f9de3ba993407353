package nodes

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
)

// CallAPI sends a request with a JSON body to a broker's HTTP API as guest, and fails unless it succeeds.
func CallAPI(ctx context.Context, method, url string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.SetBasicAuth("guest", "guest")
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s was answered with %s: %.200s", method, request.URL.EscapedPath(), response.Status, answer)
	}
	return err
}
