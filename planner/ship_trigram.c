/*
 * Lets pg_trgm's similarity operators ship. They are stable only because they read a threshold,
 * which worker sessions mirror from the first time that this backend plans to send one.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "fmgr.h"

#include "compat.h"
#include "ship.h"

SwThreshold sw_ship_thresholds[SW_THRESHOLD_COUNT] = {{"pg_trgm.similarity_threshold"},
													  {"pg_trgm.word_similarity_threshold"},
													  {"pg_trgm.strict_word_similarity_threshold"}};

static const char *const operator_functions[] = {
	"similarity_op", "strict_word_similarity_commutator_op", "strict_word_similarity_op",
	"word_similarity_commutator_op", "word_similarity_op"};

static bool
find_thresholds(Oid function)
{
	FmgrInfo loaded;

	/* The settings are defined when the library is loaded. */
	fmgr_info(function, &loaded);
	for (int i = 0; i < SW_THRESHOLD_COUNT; i++)
	{
		SwThreshold *threshold = &sw_ship_thresholds[i];

		if (threshold->value == NULL)
			threshold->value = sw_compat_real_setting(threshold->name);
		if (threshold->value == NULL)
			return false;
	}
	return true;
}

bool
sw_ship_vet_trigram_function(Oid function, const char *name)
{
	for (size_t i = 0; i < lengthof(operator_functions); i++)
	{
		if (strcmp(name, operator_functions[i]) != 0)
			continue;

		Oid extension = getExtensionOfObject(ProcedureRelationId, function);

		return OidIsValid(extension) && extension == get_extension_oid("pg_trgm", true) &&
			   find_thresholds(function);
	}
	return false;
}
