-- Leaves a table local, replicates it, or distributes it by a column. Does nothing on one server.
CREATE PROCEDURE place(name regclass, how text) LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
    IF how = 'local' OR to_regnamespace('shardwright') IS NULL THEN
        RETURN;
    ELSIF how = 'reference' THEN
        PERFORM create_reference_table(name);
    ELSIF how = 'single' THEN
        PERFORM create_distributed_table(name, NULL);
    ELSE
        PERFORM create_distributed_table(name, how, shard_count => 3);
    END IF;
END
$$;
