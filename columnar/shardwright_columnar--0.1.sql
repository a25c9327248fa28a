\echo Use "CREATE EXTENSION shardwright_columnar" to load this file. \quit

CREATE FUNCTION pg_catalog.shardwright_columnar_handler(internal) RETURNS table_am_handler
	LANGUAGE c AS 'MODULE_PATHNAME', 'swc_handler';

CREATE ACCESS METHOD columnar TYPE TABLE HANDLER pg_catalog.shardwright_columnar_handler;
COMMENT ON ACCESS METHOD columnar IS 'compressed column storage';

-- The extension shardwright has a function of this name that takes text, and so is preferred.
-- The caller's search_path stays, for the functions in the indexes that are rebuilt.
CREATE FUNCTION pg_catalog.alter_table_set_access_method(table_name regclass, access_method name)
	RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
	leaf pg_catalog.regclass;
BEGIN
	FOR leaf IN
		SELECT relid FROM pg_catalog.pg_partition_tree(table_name) WHERE isleaf
		UNION ALL
		SELECT table_name WHERE pg_catalog.pg_partition_root(table_name) IS NULL
	LOOP
		EXECUTE pg_catalog.format('ALTER TABLE %s SET ACCESS METHOD %I', leaf, access_method);
	END LOOP;
END
$$;

CREATE FUNCTION pg_catalog.columnar_chunks(table_name regclass,
	OUT first_row bigint, OUT row_count int, OUT column_name name, OUT encoding text,
	OUT compression text, OUT bytes bigint)
	RETURNS SETOF record LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'swc_chunks';
