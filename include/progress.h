/*
 * What the view shardwright.progress shows of this backend.
 */
#ifndef SW_PROGRESS_H
#define SW_PROGRESS_H

typedef enum SwPhase
{
	SW_PHASE_NONE,
	SW_PHASE_CREATING,
	SW_PHASE_MOVING,
	SW_PHASE_INDEXING,
	SW_PHASE_ANALYZING,
	SW_PHASE_WAITING,
	SW_PHASE_SWAPPING,
	SW_PHASE_CATCHING_UP,
	SW_PHASE_AWAITING_PAUSE,
	SW_PHASE_CLEANING
} SwPhase;

extern void sw_progress_init(void);

/* Shows the work while it runs, under that command's name. Outside it, the others do nothing. */
extern void sw_progress_run(const char *command, void (*work)(void *argument), void *argument);

extern void sw_progress_phase(Oid relid, SwPhase phase);
extern void sw_progress_count(uint64 rows, uint64 bytes);

#endif
