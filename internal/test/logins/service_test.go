package logins

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// service is an HTTP back end. It allows what does not mention "bad", and holds back
// its answer to what mentions "slow" until it is released.
type service struct {
	*httptest.Server
	conf    string
	waiting chan struct{}
	release func()

	mu    sync.Mutex
	asked []string
}

var bob = login{"bob", "p&ss hunter2"}

func startService(t *testing.T) *service {
	released := make(chan struct{})
	s := &service{waiting: make(chan struct{}, 1000), release: sync.OnceFunc(func() { close(released) })}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm()
		question, _ := url.QueryUnescape(r.Method + " " + r.URL.Path + " " + r.Form.Encode())
		s.mu.Lock()
		s.asked = append(s.asked, question)
		s.mu.Unlock()
		if strings.Contains(question, "slow") {
			s.waiting <- struct{}{}
			<-released
		}
		answer := "allow"
		switch {
		case strings.Contains(question, "broken"):
			w.WriteHeader(http.StatusInternalServerError)
		case strings.Contains(question, "vague"):
			answer = "allowance exceeded for " + question
		case strings.Contains(question, "bad"), r.URL.Path == "/user" && r.Form.Get("password") != bob.password:
			answer = "deny"
		case r.URL.Path == "/user":
			answer = "allow management\n"
		}
		_, _ = io.WriteString(w, answer)
	}))
	t.Cleanup(s.Close)
	t.Cleanup(s.release)
	for _, path := range []string{"user", "vhost", "resource", "topic"} {
		s.conf += fmt.Sprintf("auth_http.%s_path = %s/%[1]s\n", path, s.URL)
	}
	return s
}

// questions returns those since the last call.
func (s *service) questions() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	asked := s.asked
	s.asked = nil
	return asked
}

const internalThenHTTP = "auth_backends.1 = internal\nauth_backends.2 = http\n"

func TestServiceIsAskedInRabbitMQsWords(t *testing.T) {
	t.Parallel()
	s := startService(t)
	r := start(t, s.conf+internalThenHTTP+"auth_http.http_method = post")
	c := r.dial(bob)
	c.DurableQueue("q", nil)
	c.DurableQueue("q", nil)
	c.Send("amq.topic", "eu.paid", "1", "2")
	c.Send("", "q", "1")
	c.Send("", "other", "1")
	r.Equal([]string{
		"POST /user password=p&ss hunter2&username=bob",
		"POST /vhost ip=127.0.0.1&tags=management&username=bob&vhost=/",
		"POST /resource name=q&permission=configure&resource=queue&tags=management&username=bob&vhost=/",
		"POST /resource name=amq.topic&permission=write&resource=exchange&tags=management&username=bob&vhost=/",
		"POST /topic name=amq.topic&permission=write&resource=topic&routing_key=eu.paid&tags=management&username=bob" +
			"&variable_map.username=bob&variable_map.vhost=/&vhost=/",
		"POST /resource name=amq.default&permission=write&resource=exchange&tags=management&username=bob&vhost=/",
	}, s.questions())

	r.refused(c, declaring("bad", nil))
	r.refused(c, publishing("amq.topic", "bad"))
	r.refused(c, func(c *amqptest.Client) { _ = c.QueueBind("q", "bad", "amq.topic", false, nil) })
	r.Contains(r.refused(c, declaring("broken", nil)), "its login back end has not answered")
	for _, name := range []string{"vague", "broken", "bad", ""} {
		r.ErrorIs(r.enter(login{name, bob.password}, "/"), errLogin, name)
	}
	r.want(http.StatusUnauthorized, login{password: bob.password}, "GET whoami", "")

	r.want(http.StatusCreated, guest, "PUT vhosts/bad", "")
	r.ErrorIs(r.enter(bob, "bad"), errVHost)
	r.JSONEq(`[{"name":"/"}]`, r.get(bob, "vhosts?columns=name"))
	r.want(http.StatusCreated, guest, "PUT vhosts/broken", "")
	r.want(http.StatusServiceUnavailable, bob, "GET vhosts", "")
	r.NotContains(r.log.String(), "hunter2")
}

func TestSlowServiceHoldsUpNobodyElse(t *testing.T) {
	t.Parallel()
	s := startService(t)
	r := start(t, s.conf+internalThenHTTP+"auth_http.request_timeout = infinity")
	r.dial(guest).DurableQueue("q", nil)
	var stuck sync.WaitGroup
	acts := []func(*amqptest.Client){
		publishing("amq.topic", "slow"),
		declaring("with-dead-letters", amqp.Table{"x-dead-letter-exchange": "slow"}),
		func(c *amqptest.Client) { _ = c.QueueBind("q", "slow", "amq.topic", false, nil) },
		func(*amqptest.Client) { _ = r.enter(login{"slow", bob.password}, "/") },
	}
	for n := range 4 * len(acts) { // several of each kind, to reach several event loops
		c := r.dial(bob)
		stuck.Go(func() { acts[n%len(acts)](c) })
		amqptest.Next(t, s.waiting)
	}
	for n := range 8 {
		c := r.dial([]login{guest, bob}[n%2])
		queue := c.DurableQueue(fmt.Sprint(n), nil)
		c.Send("", queue, "1")
		c.Expect(queue, "1")
	}
	s.release()
	stuck.Wait()
	r.True(r.dial(guest).HasQueue("with-dead-letters"))
}

func TestSlowServiceCannotFillTheHTTPPort(t *testing.T) {
	t.Parallel()
	s := startService(t)
	r := start(t, s.conf+internalThenHTTP+"auth_http.request_timeout = infinity")
	statuses := make(chan int, 65)
	for range cap(statuses) {
		go func() {
			status, _ := r.call(login{"slow", bob.password}, "GET whoami", "")
			statuses <- status
		}()
	}
	r.Equal(http.StatusUnauthorized, amqptest.Next(t, statuses))
	r.get(guest, "whoami")
	s.release()
	for range cap(statuses) - 1 {
		r.Equal(http.StatusOK, amqptest.Next(t, statuses))
	}
}

func TestServiceThatIsSlowOrDownRefusesTheLogin(t *testing.T) {
	t.Parallel()
	s := startService(t)
	r := start(t, s.conf+"auth_backends.1 = http\nauth_backends.2 = internal\nauth_http.request_timeout = 100")
	r.ErrorIs(r.enter(login{"slow", bob.password}, "/"), errLogin)
	r.awaitLog("http: no answer within 100ms")
	s.release()
	s.Close()
	r.ErrorIs(r.enter(bob, "/"), errLogin)
	r.NoError(r.enter(guest, "/"))
	r.NotContains(r.log.String(), "hunter2", "the password is in the URL")
}

func TestCacheSparesTheService(t *testing.T) {
	t.Parallel()
	s := startService(t)
	const cached = "auth_backends.1 = cache\nauth_cache.cached_backend = http\n"
	// count returns the questions that the same login causes, three times over.
	count := func(r *rig, as login, want error) int {
		for range 3 {
			r.ErrorIs(r.enter(as, "/"), want)
		}
		return len(s.questions())
	}
	r := start(t, s.conf+cached+"auth_cache.cache_ttl = 3600000")
	r.Equal(2, count(r, bob, nil))
	r.Equal(3, count(r, login{"bob", "wrong"}, errLogin))

	r = start(t, s.conf+cached+"auth_cache.cache_ttl = 3600000\nauth_cache.cache_refusals = true")
	r.Equal(1, count(r, login{"bob", "wrong"}, errLogin))
	r.Equal(3, count(r, login{"broken", "x"}, errLogin))
	r.Equal(2, count(r, bob, nil))

	r = start(t, s.conf+cached+"auth_cache.cache_ttl = 0")
	r.Equal(6, count(r, bob, nil))
}
