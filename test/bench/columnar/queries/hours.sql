SELECT date_trunc('hour', at), count(*), sum(revenue), max(seconds) FROM clicks GROUP BY 1;
