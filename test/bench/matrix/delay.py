#!/usr/bin/env python3
"""delay.py MILLISECONDS LISTEN:TARGET...: relays loopback ports, and holds each reply back for that long."""
import queue
import socket
import sys
import threading
import time

HOST = "127.0.0.1"


def spawn(function, *arguments):
    threading.Thread(target=function, args=arguments).start()


def receive(source):
    try:
        while data := source.recv(1 << 18):
            yield data
    except OSError:
        pass


def send(pieces, target):
    try:
        for data in pieces:
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        pass


def stamp(source, line, delay):
    for data in receive(source):
        line.put((time.monotonic() + delay, data))
    line.put(None)


def when_due(line):
    for due, data in iter(line.get, None):
        time.sleep(max(0, due - time.monotonic()))
        yield data


def listen(listener, target, delay):
    while True:
        client, _ = listener.accept()
        server = socket.create_connection((HOST, target))
        line = queue.Queue(64)
        for end in client, server:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        spawn(send, receive(client), server)
        spawn(stamp, server, line, delay)
        spawn(send, when_due(line), client)


for pair in sys.argv[2:]:
    port, target = map(int, pair.split(":"))
    spawn(listen, socket.create_server((HOST, port)), target, float(sys.argv[1]) / 1000)
threading.Event().wait()
