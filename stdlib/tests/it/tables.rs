//! `read_csv`: a table gives what a clean copy of it would, or an error whose advice does.

use std::fs;

use crate::files::workplace;

fn table(bytes: &[u8], keywords: &str) -> String {
    let (mut prompt, _directory, path) = workplace("table.csv");
    fs::write(path, bytes).unwrap();
    prompt.enter(&format!("{{k: v.tolist() for k, v in read_csv(path, {keywords}).items()}}"))
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let utf16 = "\u{feff}town\tn\tx\r\nKöln\t1\t1234.5\r\nSan Remo\t-2\t\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    for bytes in [
        "town,n,x\nKöln,1,1234.5\nSan Remo,-2,\n".as_bytes(),
        "\u{feff}town;n;x\r\nKöln;1;1.234,5\r\n\r\n;;\r\nSan Remo;−2;NA".as_bytes(),
        "Survey, 2024\n\ntown,n,x,\nKöln,1,\"1,234.5\",\n\"San Remo\" , -2,,\n".as_bytes(),
        "Survey;;\ntown;n;x\nKöln;1;1 234,5 €\nSan Remo;-2;\n".as_bytes(),
        "sep=|\ntown|n|x\nKöln|1|1.2345e3\nSan Remo|-2|\n".as_bytes(),
        "# town n x\n  Köln   1  1234.5\n\"San Remo\" -2 nan\n".as_bytes(),
        "Survey, first of many\ntown,n,x\nKöln,1,1234.5\n# checked\nSan Remo,-2,\n".as_bytes(),
        "% Survey\n% of towns\ntown,n,x\nKöln,1,1234.5\nSan Remo,-2,\n".as_bytes(),
        "From;Ada\nRate;100\n\ntown;n;x\nKöln;1;1234,5\nSan Remo;-2;\n".as_bytes(),
        "\n#town,n,x\nKöln,1,1234.5\nSan Remo,\u{200b}-2,\n".as_bytes(),
        "town n x\nKöln 1 1234,5\n\"San Remo\" -2 nan\n".as_bytes(),
        "town       n        x\n--------  --  -------\nKöln       1   1234.5\nSan Remo  -2      nan\n".as_bytes(),
        "| town | n | x |\n|---|---|---|\n| Köln | 1 | 1234.5 |\n| San Remo | -2 | |\n".as_bytes(),
        "town,n,x\rKöln,1,1234.5\rSan Remo,-2,\r".as_bytes(),
        "town, n, x\n\"Köln\", 1, \"1,234.5\"\n\"San Remo\", -2,\n".as_bytes(),
        "town,n,x\nKöln,1,1234.5\n\u{feff}town,n,x\nSan Remo,-2,\n".as_bytes(),
        &utf16.collect::<Vec<u8>>(),
    ] {
        let expected = "{'town': ['Köln', 'San Remo'], 'n': [1, -2], 'x': [1234.5, nan]}";
        assert_eq!(table(bytes, ""), expected, "{}", String::from_utf8_lossy(bytes));
    }
}

#[test]
fn no_row_or_cell_of_a_table_goes_astray() {
    for (text, expected) in [
        ("name\nAda King\nAl Bo\n", "{'name': ['Ada King', 'Al Bo']}"),
        (",name\nx,Al\ny,Bo\n", "{'Unnamed: 0': ['x', 'y'], 'name': ['Al', 'Bo']}"),
        ("#id,name\nx,Al\ny,Bo\n", "{'id': ['x', 'y'], 'name': ['Al', 'Bo']}"),
        ("# id,n\nx,\ny,2\n", "{'id': ['x', 'y'], 'n': [nan, 2.0]}"),
        ("#,n\n1,2\n", "{'#': [1], 'n': [2]}"),
        ("x\n1\n\"\"\n3\n", "{'x': [1.0, nan, 3.0]}"),
        ("x\n1,5\n2\n3,25\n", "{'x': [1.5, 2.0, 3.25]}"),
        ("a b\n1,5 2,5\n3,5 4,5\n", "{'a': [1.5, 3.5], 'b': [2.5, 4.5]}"),
        ("net sales,n\n1 000,2\n2 000,3\n", "{'net sales': [1000, 2000], 'n': [2, 3]}"),
        ("Lab, north\nprice, net\tx\n1\t2,5\n", "{'price, net': [1], 'x': [2.5]}"),
        ("k,n\nx;y,1\nx;z,2\n", "{'k': ['x;y', 'x;z'], 'n': [1, 2]}"),
        ("Lab, north\n\nk,n\n1,2\n", "{'k': [1], 'n': [2]}"),
        ("k, n\n1,2\n", "{'k': [1], 'n': [2]}"),
        ("k,n\n\na,2\nb,3\n", "{'k': ['a', 'b'], 'n': [2, 3]}"),
        ("k,v\n\na,x\n\nb,y\n", "{'k': ['a', 'b'], 'v': ['x', 'y']}"),
        (",name\n0,Al\n1,Bo\n", "{'Unnamed: 0': [0, 1], 'name': ['Al', 'Bo']}"),
        ("Lab\n# a,b\n1,2\n", "{'a': [1], 'b': [2]}"),
        ("#----\nx\n1\n", "{'x': [1]}"),
        ("# a, b\n1,2\n", "{'a': [1], 'b': [2]}"),
        ("# name year\nAl 1990\nBo 1985\n", "{'name': ['Al', 'Bo'], 'year': [1990, 1985]}"),
        ("# exported by Ann, lab 3\nsample,Na\nA,1\nB,3\n", "{'sample': ['A', 'B'], 'Na': [1, 3]}"),
        ("#exported by Ann, lab 3\nk,n\nA,1\n", "{'k': ['A'], 'n': [1]}"),
        ("id,n\n#1,2\n#note\n\"# 2\",3\n", "{'id': ['#1', '# 2'], 'n': [2, 3]}"),
        ("#id,n\n#f00,2\n", "{'id': ['#f00'], 'n': [2]}"),
        ("k,n\na,1\nb,2\n,4\n", "{'k': ['a', 'b', ''], 'n': [1, 2, 4]}"),
        ("k,n\n,1\nb,2\n,3\n", "{'k': ['', 'b', ''], 'n': [1, 2, 3]}"),
        ("k,n\na,1\nb,\n", "{'k': ['a', 'b'], 'n': [1.0, nan]}"),
        ("\"a,b\"\n1,5\n2\n3,5\n", "{'a,b': [1.5, 2.0, 3.5]}"),
        ("ip,v\n192.168.100.200,1.234\n10.0.0.1,2.500\n", "{'ip': ['192.168.100.200', '10.0.0.1'], 'v': [1.234, 2.5]}"),
        ("ip,v\n192.168.100.200,1.234\n", "{'ip': ['192.168.100.200'], 'v': [1.234]}"),
        ("t (s)   v (m/s)\n1       2\n3       4\n", "{'t (s)': [1, 3], 'v (m/s)': [2, 4]}"),
    ] {
        assert_eq!(table(text.as_bytes(), ""), expected, "{text}");
    }
    for (text, keywords, expected) in [
        ("#f00,1\nred,2\n", "header=None", "{'0': ['#f00', 'red'], '1': [1, 2]}"),
        ("#f00,red\nnone,clear\n", "header=None", "{'0': ['#f00', 'none'], '1': ['red', 'clear']}"),
        ("#N/A\n1\n3\n", "header=None", "{'0': [nan, 1.0, 3.0]}"),
        ("#a,b\n1,3\n", "header=None", "{'0': [1], '1': [3]}"),
        ("a,b\n---,---\n1,2\n", "na_values=['---']", "{'a': [nan, 1.0], 'b': [nan, 2.0]}"),
        ("a\n-999\n-999.0\n3\n", "na_values=[-999]", "{'a': [nan, nan, 3.0]}"),
        ("a\n-999\n9.9\n3\n", "na_values=[int32(-999), float32(9.9)]", "{'a': [nan, nan, 3.0]}"),
        ("a;b\n-999,0;1\n2,5;9,9\n", "na_values=['-999', 9.9]", "{'a': [nan, 2.5], 'b': [1.0, nan]}"),
        ("k,v\nunit,m\na,x\n", "skiprows=[1]", "{'k': ['a'], 'v': ['x']}"),
        ("Weight, kg\n1,5\n2,5\n", "decimal=','", "{'Weight, kg': [1.5, 2.5]}"),
    ] {
        assert_eq!(table(text.as_bytes(), keywords), expected, "{text}");
    }
}

#[test]
fn the_tables_of_programs_and_instruments_are_read() {
    let (unnamed, fortran) = ("{'0': [1, 3], '1': [0.5, 2.5]}", "[1.0, 2.0], 'y': [0.0025, -1.5e-101]}");
    for (text, expected) in [
        ("mon day  temp\n  4 118   5.5\n  5 121   8.0\n", "{'mon': [4, 5], 'day': [118, 121], 'temp': [5.5, 8.0]}"),
        ("  4 118   5.5\n  5 121   8.0\n", "{'0': [4, 5], '1': [118, 121], '2': [5.5, 8.0]}"),
        ("t y\n0.1000D+01 0.2500D-02\n0.2000d+01 -0.1500-100\n", &format!("{{'t': {fortran}")),
        (" 0.1D+01  0.5D+00\n 0.3D+01  0.25D+01\n", "{'0': [1.0, 3.0], '1': [0.5, 2.5]}"),
        ("0.5,1.5\n1.5,2.5\n", "{'0': [0.5, 1.5], '1': [1.5, 2.5]}"),
        ("1 0.5\n3 2.5\n", unnamed),
        ("Run of the night\n\n1 0.5\n3 2.5\n", unnamed),
        (
            "  B 2020-01-01   2.5\nlow 2020-01-02   1.5\n",
            "{'0': ['B', 'low'], '1': ['2020-01-01', '2020-01-02'], '2': [2.5, 1.5]}",
        ),
        ("# wrote this\n# to keep for later\n1 0.5\n3 2.5\n", unnamed),
        ("% Monthly means\n% step value\n\n1 0.5\n3 2.5\n", unnamed),
        ("2020-01-01,3\n2020-01-02,4\n", "{'0': ['2020-01-01', '2020-01-02'], '1': [3, 4]}"),
        ("5.1,3.5,oak\n4.9,3.0,elm\n", "{'0': [5.1, 4.9], '1': [3.5, 3.0], '2': ['oak', 'elm']}"),
        ("Year Jan\n2001 25\n\nYear Jan\n2002 40\n", "{'Year': [2001, 2002], 'Jan': [25, 40]}"),
        (
            "Model,S9\n\nRate,4e-08,\n,,\nLabel,,\nt,a,b\n-2.0e-04,1,2\n-1e-04,3,4\n",
            "{'t': [-0.0002, -0.0001], 'a': [1, 3], 'b': [2, 4]}",
        ),
        ("# t [s] v [m/s]\n1 2\n", "{'t [s]': [1], 'v [m/s]': [2]}"),
        ("t (s) v (m/s)\n1 2\n3 5\n", "{'t (s)': [1, 3], 'v (m/s)': [2, 5]}"),
        ("\"x\" \"y\"\n\"1\" 1.5 2\n\"2\" 2.5 NA\n", "{'Unnamed: 0': [1, 2], 'x': [1.5, 2.5], 'y': [2.0, nan]}"),
        ("doy,hhmm\n001,0030\n002,2330\n", "{'doy': [1, 2], 'hhmm': [30, 2330]}"),
        ("n,x\n1e3,2.50-\n1e+05,(1.5)\n", "{'n': [1000.0, 100000.0], 'x': [-2.5, -1.5]}"),
        ("n\n1\n2\n4\n8\n16\n", "{'n': [1, 2, 4, 8, 16]}"),
        ("k,n\na,10\nb,20\nc,30\n", "{'k': ['a', 'b', 'c'], 'n': [10, 20, 30]}"),
        ("Year   value\n2001 5\n", "{'Year': [2001], 'value': [5]}"),
        ("Results of the run, part 2\n\n# t,v\n1,2\n", "{'t': [1], 'v': [2]}"),
        ("Station: Oslo\nRate: 5 Hz\n\nn\n1\n3\n", "{'n': [1, 3]}"),
        ("# Written by the logger\n1\n3\n", "{'0': [1, 3]}"),
        ("Oslo,5.5\nRome,9.5\n", "{'0': ['Oslo', 'Rome'], '1': [5.5, 9.5]}"),
        ("x\n\n1\n\n2\n", "{'x': [1, 2]}"),
        ("k,n\n\"a\n\n# b\",1\n5\" nail,2\n", "{'k': ['a\\n\\n# b', '5\" nail'], 'n': [1, 2]}"),
    ] {
        assert_eq!(table(text.as_bytes(), ""), expected, "{text}");
    }
    for (text, keywords, expected) in [
        (
            "% Station\n% Year, Anomaly\n\n1901 -0.25\n1902 NaN\n",
            "comment='%'",
            "{'0': [1901, 1902], '1': [-0.25, nan]}",
        ),
        ("k,n ! names\n\"a!\",1\n  // none\nb,2 ! late\n", "comment=['!', '//']", "{'k': ['a!', 'b'], 'n': [1, 2]}"),
        ("x\n1\n% checked\n2\n", "comment='%'", "{'x': [1, 2]}"),
        ("k，n\n\"a，b\"，1\n", "sep='，'", "{'k': ['a，b'], 'n': [1]}"),
    ] {
        assert_eq!(table(text.as_bytes(), keywords), expected, "{text}");
    }
}

/// Each case gives the line in doubt, and the keywords just as the error spells them.
#[test]
fn a_table_with_two_readings_is_read_as_its_error_advises() {
    for (text, line, keywords, expected) in [
        ("part, size\nshirt,XL\nshoe,L\n", 1, "header=0", "{'part': ['shirt', 'shoe'], 'size': ['XL', 'L']}"),
        ("k,v,\na,b,x\nc,d,y\n", 1, "header=0", "{'k': ['a', 'c'], 'v': ['b', 'd'], 'Unnamed: 2': ['x', 'y']}"),
        ("Staff,March\nname,city\nAnn,Rome\n", 2, "skiprows=1, header=0", "{'name': ['Ann'], 'city': ['Rome']}"),
        ("k,n\na,1\nb,2\nSubtotal,3\nc,4\n", 4, "skiprows=[3]", "{'k': ['a', 'b', 'c'], 'n': [1, 2, 4]}"),
        ("Sales,Q1\n\nregion,2023\nN,5\n", 3, "skiprows=2, header=0", "{'region': ['N'], '2023': [5]}"),
        ("Sales,Q1\n2022,2023\n4,5\n", 2, "skiprows=1, header=0", "{'2022': [4], '2023': [5]}"),
        ("Staff list, March\nname,city\nAnn,Rome\n", 2, "skiprows=1, header=0", "{'name': ['Ann'], 'city': ['Rome']}"),
        ("From;Ada\nRate;100\n\nk;n\n1;2\n", 4, "skiprows=3, header=0", "{'k': [1], 'n': [2]}"),
        ("al,NA\nbo,3\n", 1, "header=None", "{'0': ['al', 'bo'], '1': [nan, 3.0]}"),
        ("# Name,City\nAnn,Rome\n", 1, "names=['Name', 'City']", "{'Name': ['Ann'], 'City': ['Rome']}"),
        ("# Ann, lab 3\nname,city\nAnn,Rome\n", 1, "skiprows=1, header=0", "{'name': ['Ann'], 'city': ['Rome']}"),
        ("# Ann, lab 3\nregion,2023\nN,5\n", 1, "skiprows=1, header=0", "{'region': ['N'], '2023': [5]}"),
        ("Staff\n# k,v\na,x\nb,y\n", 2, "skiprows=2, header=0", "{'a': ['b'], 'x': ['y']}"),
        ("name\nDoe, J\nRoe, K\n", 1, "sep=';'", "{'name': ['Doe, J', 'Roe, K']}"),
        ("# my data\n# x y\n1 2\n", 2, "skiprows=1", "{'x': [1], 'y': [2]}"),
        (
            "x y\nr 1.5 2\ns 2.5 3\n",
            2,
            "skiprows=1, names=['row', 'x', 'y']",
            "{'row': ['r', 's'], 'x': [1.5, 2.5], 'y': [2, 3]}",
        ),
        ("k,n\nx,2\n# y,4\n", 3, "comment=''", "{'k': ['x', '# y'], 'n': [2, 4]}"),
        ("k,n\nx,2\n# y,4\n", 3, "comment='#'", "{'k': ['x'], 'n': [2]}"),
        ("k,tel\nx,+49 170 123\n", 2, "text=[\"tel\"]", "{'k': ['x'], 'tel': ['+49 170 123']}"),
        ("zip\n01234\n", 2, "text=[\"zip\"]", "{'zip': ['01234']}"),
        ("hms\n003000\n", 2, "numbers=[\"hms\"]", "{'hms': [3000]}"),
        ("id\n117\n12E3\n", 3, "text=[\"id\"]", "{'id': ['117', '12E3']}"),
        ("id\n117\n18-\n", 3, "text=[\"id\"]", "{'id': ['117', '18-']}"),
        ("n\n117\n18-\n(2)\n", 3, "numbers=[\"n\"]", "{'n': [117, -18, -2]}"),
        ("k,id\n1,117\n2,1083\n3,c168\n", 4, "text=[\"id\"]", "{'k': [1, 2, 3], 'id': ['117', '1083', 'c168']}"),
        ("Mass, kg\n1,5\n2,25\n", 1, "header=0", "{'Mass': [1, 2], 'kg': [5, 25]}"),
        ("k,\na,b\nc,d\n", 1, "header=0", "{'k': ['a', 'c'], 'Unnamed: 1': ['b', 'd']}"),
        (
            "% Monthly anomalies here\n1901 1 -0.25 0.1\n",
            1,
            "comment='%'",
            "{'0': [1901], '1': [1], '2': [-0.25], '3': [0.1]}",
        ),
        ("Monthly means\n1 0.5\n3 2.5\n", 1, "skiprows=[0]", "{'0': [1, 3], '1': [0.5, 2.5]}"),
        ("#YY WSPD\n#yr m/s\n2020 5.5\n", 1, "skiprows=[1]", "{'YY': [2020], 'WSPD': [5.5]}"),
        ("# Monthly means\n1 0.5\n3 2.5\n", 1, "comment='#'", "{'0': [1, 3], '1': [0.5, 2.5]}"),
        ("# Time voltage\n1 0.5\n", 1, "names=['Time', 'voltage']", "{'Time': [1], 'voltage': [0.5]}"),
        ("level\n1.5\n\n2.5\n", 3, "skip_blank_lines=False", "{'level': [1.5, nan, 2.5]}"),
        ("level\n1.5\n\n2.5\n", 3, "skip_blank_lines=True", "{'level': [1.5, 2.5]}"),
        ("town      mon day\nSan Remo    4 118\nSan Remo    5 121\n", 2, "text=", ""),
        ("0,1,2\n0.5,0.25,0.75\n", 1, "header=0", "{'0': [0.5], '1': [0.25], '2': [0.75]}"),
        ("2022,2023\n4,5\n", 1, "header=0", "{'2022': [4], '2023': [5]}"),
        (
            "oak,tall\nelm,low\nash,tall\n",
            1,
            "header=None",
            "{'0': ['oak', 'elm', 'ash'], '1': ['tall', 'low', 'tall']}",
        ),
        ("1 2\n3 4 5\n6 7 8\n", 1, "skiprows=1", "{'0': [3, 6], '1': [4, 7], '2': [5, 8]}"),
        (
            "k,a,b\nN,12,1.5\nS,30,2.25\nAlle,42,3.75\n",
            4,
            "skipfooter=1",
            "{'k': ['N', 'S'], 'a': [12, 30], 'b': [1.5, 2.25]}",
        ),
        ("id,n\n1,4\n2,7\n3,5\n99,16\n", 5, "skipfooter=1", "{'id': [1, 2, 3], 'n': [4, 7, 5]}"),
        ("k,n\nTotal,3\na,1\nb,2\n", 2, "skiprows=[1]", "{'k': ['a', 'b'], 'n': [1, 2]}"),
        ("k,n\n\"a,1\n\"b,2\nc,3\n", 2, "skiprows=[1]", ""),
        ("net sales\n1 200\n3\n4 500\n", 2, "sep=';'", "{'net sales': [1200, 3, 4500]}"),
        ("id,a,b\n#1,2,3\n#2,4\n#3,5,6\n", 3, "skiprows=[2]", "{'id': ['#1', '#3'], 'a': [2, 5], 'b': [3, 6]}"),
        ("k,n\na,1\n\"b,2\nc,3\n", 3, "skiprows=[2]", "{'k': ['a', 'c'], 'n': [1, 3]}"),
        ("k,n\na,4\nTotal,4\n,\n", 3, "skipfooter=1", "{'k': ['a'], 'n': [4]}"),
        ("k,n\na,4\nTotal (all),4\n,\nSource: ONS,\n", 3, "skipfooter=3", "{'k': ['a'], 'n': [4]}"),
        ("k,n\na,1\nb,2\n,3\n", 4, "skipfooter=1", "{'k': ['a', 'b'], 'n': [1, 2]}"),
        ("k;n;x\n1;9;0,5\n2;7;1,25\n;8;1,75\n", 4, "skipfooter=1", "{'k': [1, 2], 'n': [9, 7], 'x': [0.5, 1.25]}"),
        ("k,n\na,4\nSource: ONS,\n", 3, "skipfooter=1", "{'k': ['a'], 'n': [4]}"),
        ("k,n\na,4\nTotal,4\n", 3, "skipfooter=0", "{'k': ['a', 'Total'], 'n': [4, 4]}"),
        ("n\tv\n1.500.000\t1.234\n", 2, "decimal=','", "{'n': [1500000], 'v': [1234]}"),
    ] {
        let error = table(text.as_bytes(), "");
        assert!(error.contains(&format!("line {line}")) && error.contains(keywords), "{text}: {error}");
        assert!(expected.is_empty() || table(text.as_bytes(), keywords) == expected, "{text}");
    }
}

#[test]
fn a_row_of_words_above_the_numbers_is_not_taken_for_the_header() {
    for (text, expected) in [
        ("part, size\nshirt,XL\nshoe,42\nboot,44\n", "{'part': ['shirt', 'shoe', 'boot'], 'size': [nan, 42.0, 44.0]}"),
        ("k,n\na,XL\n\nb,XL\nc,3\nd,4\n", "{'k': ['a', 'b', 'c', 'd'], 'n': [nan, nan, 3.0, 4.0]}"),
        ("k,,n\na,x,XL\nb,y,3\n", "{'k': ['a', 'b'], 'Unnamed: 1': ['x', 'y'], 'n': [nan, 3.0]}"),
    ] {
        let error = table(text.as_bytes(), "");
        assert!(error.contains("header=0 if it is data"), "{text}: {error}");
        assert_eq!(table(text.as_bytes(), "header=0, na_values='XL'"), expected, "{text}");
    }
}

#[test]
fn a_keyword_that_leaves_a_doubt_leads_to_another() {
    for (text, keywords, advice) in [
        ("id,qty\n1,20\n2\n3,45\n", "", "sep=','"),
        ("a b\n1 200\n3\n4 500\n", "", "sep=' '"),
        ("a,b\n1,2\n3,4\n", "decimal=','", "sep=','"),
        ("# a,b\n1,2\n3,4\n", "header=0", "names=['a', 'b']"),
        ("k,n\nTotal N,4\nTotal,4\n", "", "skipfooter=1"),
        ("a,b\nx,2\ny,4\n", "decimal=','", "sep=','"),
        ("k,n\na,4\nTotal,4\nend\n", "skipfooter=1", "skipfooter=2"),
        ("a\n1\n", "na_values=['abc'] * (10**6 + 1)", "na_values is over the limit"),
        ("a\n1\n", "names=['a' * 10**6] * 10**4", "names is over the limit"),
    ] {
        let error = table(text.as_bytes(), keywords);
        assert!(error.starts_with("ValueError") && error.contains(advice), "{text}: {error}");
    }
}

#[test]
fn text_that_is_not_utf8_needs_its_encoding() {
    for (bytes, encoding, name) in [
        (&b"n,\xe3\xee\xf0\xee\xe4\n1,2\n"[..], "cp1251", "город"),
        (b"n,\x93\x8c\x8b\x9e\n1,2\n", "shift_jis", "東京"),
        (b"n,Gen\x8fve\n1,2\n", "mac_roman", "Genève"),
        (b"n,\xa3\xf3d\x9f\n1,2\n", "cp1250", "Łódź"),
        (b"n,K\xf6ln\n1,2\n", "latin-1", "Köln"),
        (b"n\0,\0x\0\n\x001\0,\x002\0", "utf-16", "x"),
    ] {
        let error = table(bytes, "");
        assert!(error.contains("line 1") && error.contains("encoding="), "{error}");
        assert_eq!(table(bytes, &format!("encoding='{encoding}'")), format!("{{'n': [1], '{name}': [2]}}"));
    }
}

#[test]
fn a_doubtful_table_names_the_line_and_the_keyword_that_settles_it() {
    for (text, line, keyword, expected) in [
        ("a;b\n1;1.234\n", "line 2", "decimal=','", "{'a': [1], 'b': [1234]}"),
        ("a,b\n1,\"1,234\"\n", "line 2", "decimal='.'", "{'a': [1], 'b': [1234]}"),
        ("x\n1,5\n2,5\n", "line 2", "decimal=','", "{'x': [1.5, 2.5]}"),
        ("Year,Feb\n2001,***\n2002,.12\n", "line 2", "na_values='***'", "{'Year': [2001, 2002], 'Feb': [nan, 0.12]}"),
        ("k,2020\na,4\n", "line 1", "header=0", "{'k': ['a'], '2020': [4]}"),
        ("a,b\n1,2\n3,?\n", "line 3", "na_values='?'", "{'a': [1, 3], 'b': [2.0, nan]}"),
        ("a,b\n1,2\n3,4\nend\n", "line 4", "skipfooter=1", "{'a': [1, 3], 'b': [2, 4]}"),
        ("k,n\na,2\nTotal,2\n", "line 3", "skipfooter=1", "{'k': ['a'], 'n': [2]}"),
        ("t,v\ns,m/s\n1,2\n3,4\n", "line 2", "skiprows=[1]", "{'t': [1, 3], 'v': [2, 4]}"),
        (
            "a,b\nr,x,y\ns,z,w\n",
            "line 2",
            "skiprows=1, names=['k', 'a', 'b']",
            "{'k': ['r', 's'], 'a': ['x', 'z'], 'b': ['y', 'w']}",
        ),
        ("Sales\nk,2020\na,4\n", "line 2", "skiprows=1, header=0", "{'k': ['a'], '2020': [4]}"),
        ("a,b\n1,-\n2,-\n3,4\n", "line 2", "na_values='-'", "{'a': [1, 2, 3], 'b': [nan, nan, 4.0]}"),
        ("p\n$1\n€2\n", "line 3", "text='p'", "{'p': ['$1', '€2']}"),
        ("id\n12345678901234567890\n", "line 2", "text='id'", "{'id': ['12345678901234567890']}"),
    ] {
        let error = table(text.as_bytes(), "");
        let name = &keyword[..=keyword.find('=').unwrap()];
        assert!([line, name, "table.csv'"].iter().all(|part| error.contains(part)), "{text}: {error}");
        assert_eq!(table(text.as_bytes(), keyword), expected, "{text}");
    }
}
