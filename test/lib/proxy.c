/*
 * A loopback proxy that fails on request.
 *
 * Usage: proxy PORT TARGET_PORT
 *
 * SIGUSR1 cuts every connection. SIGUSR2 cuts the next one that asks its server to insert, commit
 * or prepare, as soon as the answer comes, so the client cannot know the outcome. SIGSTOP stalls
 * all, and after SIGCONT what they sent arrives late. Writes block, so it suits only short
 * messages.
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_SOCKETS 512
#define SLEEP_MS 20

/* A client's socket is at an even position and its server's at the next. The last one listens. */
static struct pollfd sockets[MOST_SOCKETS + 1];
static bool muted[MOST_SOCKETS];
static volatile sig_atomic_t cut_all;
static volatile sig_atomic_t lose_answer;

static void
on_signal(int number)
{
	if (number == SIGUSR1)
		cut_all = true;
	else
		lose_answer = true;
}

static struct sockaddr_in
loopback(const char *port)
{
	return (struct sockaddr_in){.sin_family = AF_INET,
								.sin_port = htons(strtol(port, NULL, 10)),
								.sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* Accepted sockets inherit the options. */
static int
new_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	int on = 1;

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	return fd;
}

static void
cut(int position)
{
	for (int i = position & ~1; i <= (position | 1); i++)
	{
		if (sockets[i].fd >= 0)
			close(sockets[i].fd);
		sockets[i] = (struct pollfd){.fd = -1};
		muted[i] = false;
	}
}

static void
admit(int listener, const struct sockaddr_in *target)
{
	int position = 0;

	while (position < MOST_SOCKETS && sockets[position].fd >= 0)
		position += 2;
	if (position == MOST_SOCKETS)
		return;
	sockets[position] = (struct pollfd){.fd = accept(listener, NULL, NULL), .events = POLLIN};
	sockets[position + 1] = (struct pollfd){.fd = new_socket(), .events = POLLIN};
	if (sockets[position].fd < 0 ||
		connect(sockets[position + 1].fd, (const struct sockaddr *) target, sizeof(*target)) != 0)
		cut(position);
}

static bool
mentions(const char *data, size_t length, const char *word)
{
	return memmem(data, length, word, strlen(word)) != NULL;
}

static void
relay(int position)
{
	static char data[65536];
	ssize_t length = recv(sockets[position].fd, data, sizeof(data), 0);

	if (length <= 0 || muted[position] ||
		send(sockets[position ^ 1].fd, data, length, MSG_NOSIGNAL) != length)
		cut(position);
	else if (lose_answer && position % 2 == 0 &&
			 (mentions(data, length, "COMMIT") || mentions(data, length, "PREPARE") ||
			  mentions(data, length, "INSERT")))
	{
		lose_answer = false;
		muted[position + 1] = true;
	}
}

int
main(int argc, char **argv)
{
	if (argc != 3)
	{
		fprintf(stderr, "usage: proxy PORT TARGET_PORT\n");
		return 2;
	}

	struct sockaddr_in own = loopback(argv[1]);
	struct sockaddr_in target = loopback(argv[2]);
	int listener = new_socket();

	signal(SIGUSR1, on_signal);
	signal(SIGUSR2, on_signal);
	if (bind(listener, (struct sockaddr *) &own, sizeof(own)) != 0 ||
		listen(listener, SOMAXCONN) != 0)
	{
		perror("proxy");
		return 1;
	}
	for (int i = 0; i < MOST_SOCKETS; i++)
		sockets[i].fd = -1;
	sockets[MOST_SOCKETS] = (struct pollfd){.fd = listener, .events = POLLIN};
	for (;;)
	{
		bool ready = poll(sockets, MOST_SOCKETS + 1, SLEEP_MS) > 0;
		bool cutting = cut_all;

		if (cutting)
			cut_all = false;
		for (int i = 0; i < MOST_SOCKETS; i++)
		{
			if (cutting)
				cut(i);
			else if (ready && sockets[i].revents != 0)
				relay(i);
		}
		if (ready && sockets[MOST_SOCKETS].revents != 0)
			admit(listener, &target);
	}
}
