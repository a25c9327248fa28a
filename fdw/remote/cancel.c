/*
 * Stopping what a worker is doing for us.
 *
 * The cancellation goes over another of the pool's connections, because libpq's own cancel request
 * has no time limit before version 17. It is acknowledged before anything more is sent, so it
 * cannot strike a later command.
 */
#include "postgres.h"

#include "connection.h"

/* Most commands end sooner than a cancellation would arrive. */
#define GRACE_MS 5
/* A cancellation that arrives between two commands is ignored, so it may need repeating. */
#define REPEAT_MS 100

static TimestampTz
sooner(TimestampTz deadline, int milliseconds)
{
	TimestampTz other = sw_deadline_in(milliseconds);

	return deadline == SW_NO_DEADLINE ? other : Min(deadline, other);
}

static void
send_cancel(SwConnection *target, TimestampTz deadline)
{
	ErrorData *error;
	SwConnection *messenger = sw_pool_try_take(target->pool, target, deadline, &error);
	char sql[64];

	if (messenger == NULL)
	{
		FreeErrorData(error);
		return;
	}
	snprintf(sql, sizeof(sql), "SELECT pg_catalog.pg_cancel_backend(%d)", target->pid);
	sw_pipeline_send_now(messenger, sql);

	/* Unless it is acknowledged, the signal could come at any time. */
	bool was_stale = target->stale;

	target->stale = true;
	if (sw_pipeline_drain(messenger, deadline))
		target->stale = was_stale;
}

/* Waits for every answer, cancelling what takes long. False if the deadline passed first. */
bool
sw_cancel_and_drain(SwConnection *connection, TimestampTz deadline)
{
	int patience = GRACE_MS;

	while (!sw_pipeline_drain(connection, sooner(deadline, patience)))
	{
		if (sw_deadline_passed(deadline))
			return false;
		send_cancel(connection, deadline);
		patience = REPEAT_MS;
	}
	return true;
}

/* Stops the newest request if nobody wants it and its failure would harm nothing. */
void
sw_cancel_abandoned(SwConnection *connection)
{
	if (!connection->last_abandoned || !connection->last_cancellable)
		return;

	/* The savepoint that contains the cancellation must be in place first. */
	while (connection->step_count > 0 && !sw_pipeline_step(connection, 0)->contained)
	{
		if (!sw_pipeline_advance(connection))
			sw_pipeline_await(connection, SW_NO_DEADLINE);
	}
	sw_cancel_and_drain(connection, SW_NO_DEADLINE);
}
