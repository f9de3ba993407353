package nodes

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
)

// CallAPI sends a request, with any JSON body, to a broker's HTTP API as guest. It returns
// the header and the body of the answer, and fails unless that tells of success.
func CallAPI(ctx context.Context, method, url string, body []byte) (http.Header, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.SetBasicAuth("guest", "guest")
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, nil, fmt.Errorf("%s %s was answered with %s: %.200s", method, request.URL.EscapedPath(), response.Status, answer)
	}
	return response.Header, answer, err
}
