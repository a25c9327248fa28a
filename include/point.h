/*
 * Named points in commit, recovery and snapshots, where a test can hold a process or make it fail.
 */
#ifndef SW_POINT_H
#define SW_POINT_H

typedef enum SwPoint
{
	SW_POINT_BEFORE_ONE_PHASE,
	SW_POINT_BEFORE_PREPARE,
	SW_POINT_AFTER_PREPARE,
	SW_POINT_AFTER_DECISION,
	SW_POINT_BETWEEN_COMMITS,
	SW_POINT_RECOVERY_LISTED,
	SW_POINT_RECOVERY_ENDED_ONE,
	SW_POINT_RECOVERY_BEFORE_TRIM,
	SW_POINT_BETWEEN_SNAPSHOTS,
	SW_POINT_MOVING_ROWS,
	SW_POINT_BEFORE_SWAP,
	SW_POINT_AFTER_CAPTURE,
	SW_POINT_AFTER_CATCH_UP,
	SW_POINT_IN_SWITCH,
	SW_POINT_AFTER_SWITCH,
	SW_POINT_IN_CLEANUP,
	SW_POINT_COUNT
} SwPoint;

extern void sw_point_init(void);

/* Waits or raises an error, if the point is set so. */
extern void sw_point_pass(SwPoint point);

/* For where no error may be raised: returns whether to act as if a step had failed. */
extern bool sw_point_fails(SwPoint point);

#endif
